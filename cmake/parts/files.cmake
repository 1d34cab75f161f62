# zlib, which libpng and libzip need anyway, checksums .npz members and packs large report pages.
find_package(ZLIB REQUIRED)
target_link_libraries(onnxprobe_objects PUBLIC ZLIB::ZLIB)

# A list and a file system may compose the accents of one name differently.
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)
target_link_libraries(onnxprobe_objects PUBLIC PkgConfig::UTF8PROC)
