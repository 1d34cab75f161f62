pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8>=10.30)
target_link_libraries(onnxprobe_objects PUBLIC PkgConfig::PCRE2)
