# The HTML report's page is compiled into src/report/page.c.
set(page_folder ${PROJECT_SOURCE_DIR}/src/report/page)
set(page_bytes ${PROJECT_BINARY_DIR}/generated/page.inc)
file(GLOB page_sources CONFIGURE_DEPENDS ${page_folder}/*)
add_custom_command(OUTPUT ${page_bytes}
                   COMMAND ${CMAKE_COMMAND} -DFOLDER=${page_folder} -DOUTPUT=${page_bytes}
                           -P ${PROJECT_SOURCE_DIR}/cmake/Page.cmake
                   DEPENDS ${page_sources} ${PROJECT_SOURCE_DIR}/cmake/Page.cmake VERBATIM)
target_sources(onnxprobe_objects PRIVATE ${page_bytes})
