# The programs in tests/fuzz, which `make fuzz` builds with Clang and the sanitizers. In any other
# build they are only listed, so that the linters find their flags.
option(OXP_FUZZ "Build the libFuzzer targets" OFF)
if(OXP_FUZZ)
  target_compile_options(onnxprobe_objects PRIVATE -fsanitize=fuzzer-no-link)
endif()

# For tests/fuzz/allocations.h.
set(wrap_allocations
    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup,--wrap=posix_memalign)

file(GLOB fuzz_sources CONFIGURE_DEPENDS tests/fuzz/*.c)
foreach(source ${fuzz_sources})
  get_filename_component(name ${source} NAME_WE)
  if(OXP_FUZZ)
    add_executable(${name} ${source})
    target_link_options(${name} PRIVATE ${wrap_allocations})
    if(name MATCHES "^fuzz_")
      target_link_options(${name} PRIVATE -fsanitize=fuzzer)
    endif()
    target_link_libraries(${name} PRIVATE onnxprobe_internal)
  elseif(OXP_TESTS)
    add_library(${name} OBJECT EXCLUDE_FROM_ALL ${source})
    target_link_libraries(${name} PRIVATE onnxprobe_objects)
  endif()
endforeach()
