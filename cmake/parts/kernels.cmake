# Loops over elements rely on the compiler to turn them into vector code without branches. None of
# these options changes a result.
file(GLOB_RECURSE numeric_sources CONFIGURE_DEPENDS src/tensor/*.c src/sim/*.c src/check/*.c)
file(GLOB kernel_sources CONFIGURE_DEPENDS src/sim/kernels/*.c)
set_property(SOURCE ${kernel_sources} APPEND PROPERTY COMPILE_OPTIONS -fopenmp-simd)
if(NOT OXP_SANITIZE)
  set_property(SOURCE ${numeric_sources} APPEND PROPERTY COMPILE_OPTIONS -ftree-vectorize
               -fno-trapping-math)
  set_property(SOURCE ${kernel_sources} APPEND PROPERTY COMPILE_OPTIONS -O3)
elseif(CMAKE_C_COMPILER_ID STREQUAL Clang)
  set_property(SOURCE ${kernel_sources} APPEND PROPERTY COMPILE_OPTIONS -Wno-pass-failed)
endif()

# NVRTC compiles the GPU's kernels when a device is opened, so src/sim/device/compile.c holds their text.
set(gpu_sources sim/device/kernel_bodies.h sim/device/kernels.h sim/device/formulas.h
                tensor/float_bits.h)
list(TRANSFORM gpu_sources PREPEND ${PROJECT_SOURCE_DIR}/src/)
set(gpu_bytes ${PROJECT_BINARY_DIR}/generated/gpu_sources.inc)
add_custom_command(OUTPUT ${gpu_bytes}
                   COMMAND ${CMAKE_COMMAND} "-DSOURCES=${gpu_sources}" -DOUTPUT=${gpu_bytes}
                           -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
                   DEPENDS ${gpu_sources} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake VERBATIM)
target_sources(onnxprobe_objects PRIVATE ${gpu_bytes})

if(OXP_TESTS)
  pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
  add_library(fake_cuda SHARED tests/sim/cuda/fake_cuda.c tests/sim/cuda/fake_cublas.c
              tests/sim/cuda/fake_kernels.c)
  target_compile_options(fake_cuda PRIVATE -O3 -fopenmp-simd)
  target_link_libraries(fake_cuda PRIVATE m)
  target_include_directories(fake_cuda PRIVATE src)
  set_target_properties(fake_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1 C_VISIBILITY_PRESET default
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fake_cuda)

  add_executable(test_device tests/sim/cuda/test_device.c)
  target_compile_definitions(test_device PRIVATE FAKE_CUDA="$<TARGET_FILE:fake_cuda>")
  target_link_libraries(test_device PRIVATE onnxprobe_internal PkgConfig::CMOCKA fake_cuda)
  # An RPATH, unlike a RUNPATH, comes before a real driver on LD_LIBRARY_PATH.
  target_link_options(test_device PRIVATE LINKER:--disable-new-dtags)
  add_test(NAME test_device COMMAND test_device)

  add_executable(test_device_on_gpu EXCLUDE_FROM_ALL tests/sim/cuda/test_device.c)
  target_link_libraries(test_device_on_gpu PRIVATE onnxprobe_internal PkgConfig::CMOCKA)
endif()
