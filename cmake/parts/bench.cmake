# bench/bench_check.py compiles this itself; the target tells clang-tidy how.
if(OXP_TESTS)
  add_library(hide_avx512 OBJECT EXCLUDE_FROM_ALL bench/hide_avx512.c)
endif()
