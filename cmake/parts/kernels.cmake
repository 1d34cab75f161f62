# The kernels rely on the compiler to turn plain loops into vector code.
file(GLOB kernel_sources CONFIGURE_DEPENDS src/sim/kernels/*.c)
if(NOT OXP_SANITIZE)
  set_source_files_properties(${kernel_sources} PROPERTIES COMPILE_OPTIONS -O3)
endif()
set_property(SOURCE ${kernel_sources} APPEND PROPERTY COMPILE_OPTIONS -fno-trapping-math
             -fopenmp-simd)
