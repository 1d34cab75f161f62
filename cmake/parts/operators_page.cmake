if(OXP_TESTS)
  add_executable(list_operators tools/list_operators.c)
  target_link_libraries(list_operators PRIVATE onnxprobe_internal)
endif()
