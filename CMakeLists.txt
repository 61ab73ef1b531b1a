cmake_minimum_required(VERSION 3.20)
project(weft LANGUAGES C ASM)

option(WEFT_WERROR "Treat warnings as errors" OFF)
option(WEFT_CUDA "Build the GPU kernels if nvcc is found" ON)
option(WEFT_TESTS "Build the test programs" ON)
set(WEFT_SANITIZE "" CACHE STRING "A value for -fsanitize=, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Weft CACHE STRING "" FORCE)
endif()
# Assertions guard against our own bugs, so they stay in.
if(NOT CMAKE_C_FLAGS_WEFT)
  set(CMAKE_C_FLAGS_WEFT "-O2 -g")
endif()
set(CMAKE_CXX_FLAGS_WEFT "-O2 -g")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE WEFT_NO_CUDA_HEADERS)
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -ffp-contract=off
                    "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>")
if(WEFT_WERROR)
  add_compile_options(-Werror)
endif()
if(WEFT_SANITIZE)
  # All C++ is device code for the stub driver, whose fibers no sanitizer can follow.
  set(flags -fsanitize=${WEFT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_options("$<$<COMPILE_LANGUAGE:C>:${flags}>")
  add_link_options(-fsanitize=${WEFT_SANITIZE})
  # TSan does not follow fences. On the host ours only order a doorbell, never data.
  add_compile_options($<$<COMPILE_LANG_AND_ID:C,GNU>:-Wno-tsan>)
endif()

find_package(Threads REQUIRED)
include(cmake/kernels.cmake)
include(cmake/programs.cmake)

# `weft run` puts this folder on the search path, so that NVIDIA's NVSHMEM stays unless it is told.
function(offer_without_nvshmem)
  set(folder lib/weft/without-nvshmem)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  foreach(name IN LISTS ARGN)
    file(CREATE_LINK ../${name} ${PROJECT_BINARY_DIR}/${folder}/${name} SYMBOLIC)
    install(FILES ${PROJECT_BINARY_DIR}/${folder}/${name} DESTINATION ${folder})
  endforeach()
endfunction()

add_subdirectory(src)
foreach(part cli bench plugins)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${part}/CMakeLists.txt)
    add_subdirectory(${part})
  endif()
endforeach()
include(cmake/help_pages.cmake)
include(cmake/package.cmake)
if(WEFT_TESTS)
  add_subdirectory(tests)
endif()

install(DIRECTORY include/ DESTINATION include/weft)
