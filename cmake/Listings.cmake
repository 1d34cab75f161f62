# Lists that would go stale if they were kept by hand.

# The commands: src/cli/cmd_NAME.c defines cmd_NAME.
file(GLOB command_sources CONFIGURE_DEPENDS src/cli/cmd_*.c)
set(listed_last ${PROJECT_SOURCE_DIR}/src/cli/cmd_completion.c
                ${PROJECT_SOURCE_DIR}/src/cli/cmd_help.c)
list(REMOVE_ITEM command_sources ${listed_last})
set(commands "")
foreach(source ${command_sources} ${listed_last})
  string(REGEX REPLACE ".*/cmd_(.*)\\.c$" "COMMAND(\\1)\n" line ${source})
  string(APPEND commands "${line}")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/commands.inc CONTENT "${commands}")

# <onnxprobe/onnxprobe.h>, which includes every public header.
file(GLOB public_headers CONFIGURE_DEPENDS include/onnxprobe/*.h)
set(includes "")
foreach(header ${public_headers})
  get_filename_component(name ${header} NAME)
  string(APPEND includes "#include <onnxprobe/${name}>\n")
endforeach()
set(umbrella_header ${PROJECT_BINARY_DIR}/generated/onnxprobe/onnxprobe.h)
file(CONFIGURE OUTPUT ${umbrella_header} CONTENT "/* The whole public API of onnxprobe. */
#ifndef ONNXPROBE_ONNXPROBE_H
#define ONNXPROBE_ONNXPROBE_H

${includes}
#endif
")
