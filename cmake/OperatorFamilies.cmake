# Lists src/sim/ops/*.c for the simulator's registry, so that a new family is one new file.
file(GLOB family_sources CONFIGURE_DEPENDS src/sim/ops/*.c)
set(families "")
foreach(source ${family_sources})
  get_filename_component(name ${source} NAME_WE)
  string(APPEND families "FAMILY(${name}_ops)\n")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/op_families.inc CONTENT "${families}")
