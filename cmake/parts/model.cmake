# tests/test_fuzz_model.py builds the fuzz target itself; this lets the linters find its flags.
if(OXP_TESTS)
  add_library(fuzz_model OBJECT EXCLUDE_FROM_ALL tests/fuzz/fuzz_model.c)
  target_link_libraries(fuzz_model PRIVATE onnxprobe_objects)
endif()
