cmake_minimum_required(VERSION 3.18)
project(onnxprobe VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Tells whether a converted ONNX model is still right")

option(OXP_TESTS "Build the C tests" OFF)
option(OXP_WERROR "Treat warnings as errors" OFF)
set(OXP_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
string(REPLACE "-O3 -DNDEBUG" "-O2" CMAKE_C_FLAGS_RELEASE "${CMAKE_C_FLAGS_RELEASE}")
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Contraction would make results depend on the compiler and the CPU.
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wno-missing-field-initializers -ffp-contract=off -fno-math-errno)
add_compile_definitions(_GNU_SOURCE)
if(OXP_WERROR)
  add_compile_options(-Werror)
endif()
if(OXP_SANITIZE)
  add_compile_options(-fsanitize=${OXP_SANITIZE} -fno-sanitize-recover=all -g1
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${OXP_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(DEPS IMPORTED_TARGET jansson libzip libxxhash libpng libjpeg libwebp
                  libwebpdemux stb)
if(NOT DEPS_FOUND)
  message(FATAL_ERROR "A library is missing. On Debian or Ubuntu: apt-get install "
                      "libjansson-dev libzip-dev libxxhash-dev libpng-dev libjpeg-dev libpcre2-dev"
                      " libutf8proc-dev libwebp-dev libstb-dev")
endif()
include(GNUInstallDirs)

include(cmake/OperatorFamilies.cmake)
include(cmake/Listings.cmake)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER library_sources EXCLUDE REGEX "/src/(cli|engine/ort/worker)/[^/]*$")
add_library(onnxprobe_objects OBJECT ${library_sources})
target_include_directories(onnxprobe_objects PUBLIC include src ${PROJECT_BINARY_DIR}/generated)
target_compile_definitions(onnxprobe_objects PRIVATE OXP_VERSION_TEXT="${PROJECT_VERSION}")
target_link_libraries(onnxprobe_objects PUBLIC PkgConfig::DEPS Threads::Threads m ${CMAKE_DL_LIBS})

# The tests reach internal functions through this archive. It is not installed.
add_library(onnxprobe_internal STATIC)
target_link_libraries(onnxprobe_internal PUBLIC onnxprobe_objects)

add_library(onnxprobe SHARED)
target_link_libraries(onnxprobe PRIVATE onnxprobe_objects)
# Its handler of SIGBUS must outlive a dlclose.
target_link_options(onnxprobe PRIVATE LINKER:-z,nodelete)
set_target_properties(onnxprobe PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(onnxprobe_cli ${cli_sources})
target_link_libraries(onnxprobe_cli PRIVATE onnxprobe_internal)
set_target_properties(onnxprobe_cli PROPERTIES OUTPUT_NAME onnxprobe)

file(GLOB parts CONFIGURE_DEPENDS cmake/parts/*.cmake)
foreach(part ${parts})
  include(${part})
endforeach()

# All that is installed, without the tests.
add_custom_target(onnxprobe_product ALL)
add_dependencies(onnxprobe_product onnxprobe onnxprobe_cli onnxprobe_worker)
include(cmake/Install.cmake)

if(OXP_TESTS)
  enable_testing()
  pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
  file(GLOB_RECURSE unit_tests CONFIGURE_DEPENDS tests/test_*.c)
  list(FILTER unit_tests EXCLUDE REGEX "/cuda/[^/]*$") # see cmake/parts/kernels.cmake
  foreach(source ${unit_tests})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE onnxprobe_internal PkgConfig::CMOCKA)
    add_test(NAME ${name} COMMAND ${name})
  endforeach()
  target_link_options(test_model PRIVATE ${wrap_allocations})
endif()
