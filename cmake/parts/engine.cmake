# The process that holds ONNX Runtime. src/engine/ort/locate.c lists where it is looked for.
file(GLOB worker_sources CONFIGURE_DEPENDS src/engine/ort/worker/*.c)
add_executable(onnxprobe_worker ${worker_sources})
target_link_libraries(onnxprobe_worker PRIVATE onnxprobe_internal)
target_link_options(onnxprobe_worker PRIVATE LINKER:--as-needed)
set_target_properties(onnxprobe_worker PROPERTIES OUTPUT_NAME onnxprobe-worker)
add_dependencies(onnxprobe onnxprobe_worker)
add_dependencies(onnxprobe_cli onnxprobe_worker)

# tests/conftest.py compiles this itself; the target tells clang-tidy how.
if(OXP_TESTS)
  add_library(runtime_mock OBJECT EXCLUDE_FROM_ALL tests/engine/runtime_mock.c)
  target_include_directories(runtime_mock PRIVATE src)
endif()

# The adapters and their worker are compiled into src/engine/external/adapter.c, so that the command
# has them without the Python package.
set(adapter_folder ${PROJECT_SOURCE_DIR}/python/onnxprobe/adapters)
set(adapter_bytes ${PROJECT_BINARY_DIR}/generated/adapters.inc)
file(GLOB adapter_sources CONFIGURE_DEPENDS ${adapter_folder}/*.py)
list(FILTER adapter_sources EXCLUDE REGEX "/__init__.py$")
add_custom_command(OUTPUT ${adapter_bytes}
                   COMMAND ${CMAKE_COMMAND} "-DSOURCES=${adapter_sources}" -DOUTPUT=${adapter_bytes}
                           -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
                   DEPENDS ${adapter_sources} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake VERBATIM)
target_sources(onnxprobe_objects PRIVATE ${adapter_bytes})
