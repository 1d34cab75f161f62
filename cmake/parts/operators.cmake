# The plain loops of these files are meant for the compiler's vectoriser, which -O2 barely runs.
# Neither flag changes a result.
set(vectorised
    ops/activation ops/arithmetic ops/logic ops/normalization ops/reduction ops/unary
    support/broadcast support/elementwise support/rows)
list(TRANSFORM vectorised REPLACE "(.+)" "src/sim/\\1.c")
if(NOT OXP_SANITIZE)
  set_source_files_properties(${vectorised} PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
endif()
