# The checksums of .npz members come from zlib, which libpng and libzip need anyway.
find_package(ZLIB REQUIRED)
target_link_libraries(onnxprobe_objects PUBLIC ZLIB::ZLIB)
