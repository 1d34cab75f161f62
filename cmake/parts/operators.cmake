# These loops test their options inside, which only -O3 moves out before it vectorises them.
if(NOT OXP_SANITIZE)
  set_property(SOURCE src/sim/support/rows.c APPEND PROPERTY COMPILE_OPTIONS -O3)
endif()
