# Loops over elements rely on the compiler to turn them into vector code without branches. None of
# these options changes a result.
file(GLOB_RECURSE numeric_sources CONFIGURE_DEPENDS src/tensor/*.c src/sim/*.c src/check/*.c)
file(GLOB kernel_sources CONFIGURE_DEPENDS src/sim/kernels/*.c)
set_property(SOURCE ${kernel_sources} APPEND PROPERTY COMPILE_OPTIONS -fopenmp-simd)
if(NOT OXP_SANITIZE)
  set_property(SOURCE ${numeric_sources} APPEND PROPERTY COMPILE_OPTIONS -ftree-vectorize
               -fno-trapping-math)
  set_property(SOURCE ${kernel_sources} APPEND PROPERTY COMPILE_OPTIONS -O3)
endif()
