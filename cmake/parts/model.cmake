# tests/test_fuzz_model.py builds the fuzz target itself; this lets the linters find its flags.
if(OXP_TESTS)
  add_library(fuzz_model OBJECT EXCLUDE_FROM_ALL tests/fuzz/fuzz_model.c)
  target_link_libraries(fuzz_model PRIVATE onnxprobe_objects)

  # test_model makes allocations fail.
  set(is_test_model "$<STREQUAL:$<TARGET_PROPERTY:NAME>,test_model>")
  foreach(function malloc calloc realloc)
    target_link_options(onnxprobe_internal INTERFACE "$<${is_test_model}:LINKER:--wrap=${function}>")
  endforeach()
endif()
