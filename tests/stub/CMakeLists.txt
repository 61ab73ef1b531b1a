# The stub driver, as tests/stub/libcuda.so.1 of the build tree, and the programs that run on it.
# Where it cannot be built, tests/stub/absent holds the reason, which its tests give as they skip.
include(CheckLanguage)
check_language(CXX)
if(WEFT_KERNEL_IMAGE)
  get_filename_component(nvcc ${WEFT_NVCC} REALPATH)
  get_filename_component(toolkit ${nvcc}/../.. ABSOLUTE)
  find_path(WEFT_CUDA_HEADERS cuda_fp8.h HINTS ${toolkit}
            PATH_SUFFIXES include targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)
endif()

set(absent "")
if(NOT WEFT_KERNEL_IMAGE)
  set(absent "this build has no GPU kernels")
elseif(NOT WEFT_CUDA_HEADERS)
  set(absent "the CUDA toolkit's headers were not found")
elseif(NOT CMAKE_CXX_COMPILER)
  set(absent "there is no C++ compiler")
elseif(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(absent "its fibers are written for x86-64")
elseif(WEFT_SANITIZE MATCHES "thread")
  set(absent "ThreadSanitizer cannot follow its fibers")
endif()
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/absent "${absent}")
if(absent)
  return()
endif()
enable_language(CXX)

file(GLOB sources CONFIGURE_DEPENDS driver/*.c)
set(kernels driver/kernels.cpp driver/nvshmem_kernels.cpp)
add_library(stub_driver SHARED ${sources} driver/switch.S ${kernels})
target_include_directories(stub_driver PRIVATE shim ${PROJECT_SOURCE_DIR}/src
                           ${PROJECT_SOURCE_DIR}/include PUBLIC driver)
target_include_directories(stub_driver SYSTEM PUBLIC ${WEFT_CUDA_HEADERS})
target_link_libraries(stub_driver PRIVATE Threads::Threads)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/driver/exports.map)
# now: lazy binding would save all vector registers on a fiber's small stack.
target_link_options(stub_driver PRIVATE LINKER:--version-script=${exports} LINKER:-z,now
                    LINKER:-z,nodelete LINKER:-Bsymbolic)
set_target_properties(stub_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 CXX_STANDARD 17
                      LINKER_LANGUAGE C LINK_DEPENDS ${exports}
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
# AddressSanitizer loses track of switched stacks. A misaligned access traps, as on a GPU.
set_source_files_properties(driver/fibers.c driver/guest.c driver/members.c driver/region.c PROPERTIES
                            COMPILE_OPTIONS -fno-sanitize=all)
set(kernel_options -O1 -g1 -fno-exceptions -fno-strict-aliasing -Wno-unknown-pragmas
    -fsanitize=alignment -fsanitize-undefined-trap-on-error)
set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS "${kernel_options}")

# A mismatch between src/driver/cuda.h and the toolkit's header stops the build here.
set(header ${PROJECT_SOURCE_DIR}/src/driver/cuda.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
file(STRINGS ${header} constants REGEX "^ +WF_CU_[A-Z0-9_]+ = ")
list(TRANSFORM constants REPLACE "^ +WF_CU_((SUCCESS|ERROR)[A-Z_]*) .*" "SAME_CONSTANT(WF_CU_\\1, CUDA_\\1)")
list(TRANSFORM constants REPLACE "^ +WF_(CU_[A-Z0-9_]+) .*" "SAME_CONSTANT(WF_\\1, \\1)")
list(JOIN constants "\n" constants)
file(CONFIGURE OUTPUT constants.h CONTENT "${constants}\n")
add_library(stub_abi OBJECT abi.cpp)
target_include_directories(stub_abi PRIVATE ${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(stub_abi SYSTEM PRIVATE ${WEFT_CUDA_HEADERS})
set_target_properties(stub_abi PROPERTIES CXX_STANDARD 17)
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/headers "${WEFT_CUDA_HEADERS}")

# In a folder of its own, so that only the tests of NVLink between hosts see it.
add_library(stub_nvml MODULE nvml.c)
target_include_directories(stub_nvml PRIVATE ${PROJECT_SOURCE_DIR}/src)
set_target_properties(stub_nvml PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/nvml)

add_executable(stub_mistakes mistakes.c)
target_link_libraries(stub_mistakes PRIVATE stub_driver Threads::Threads)

if(TARGET nccl)
  file(GLOB sources CONFIGURE_DEPENDS client/*.c)
  add_executable(stub_client ${sources})
  target_link_libraries(stub_client PRIVATE nccl stub_driver Threads::Threads)
  add_executable(stub_crowd crowd.c)
  target_link_libraries(stub_crowd PRIVATE nccl stub_driver)
  # A RUNPATH, unlike an RPATH, lets LD_LIBRARY_PATH choose another copy of the stub.
  target_link_options(stub_client PRIVATE LINKER:--enable-new-dtags)
endif()

# A program with kernels of its own, compiled as host code; see cmake/programs.cmake.
add_library(stub_runtime STATIC guests/runtime.c)
target_link_libraries(stub_runtime PUBLIC stub_driver)
function(add_guest_program name)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  add_executable(${name})
  foreach(source IN LISTS ARGN)
    get_filename_component(stem ${source} NAME_WE)
    set(rewritten ${CMAKE_CURRENT_BINARY_DIR}/${name}_${stem}.cpp)
    add_custom_command(
      OUTPUT ${rewritten}
      COMMAND ${CMAKE_COMMAND} -DIN=${source} -DOUT=${rewritten} -P ${here}/guests/rewrite.cmake
      DEPENDS ${source} ${here}/guests/rewrite.cmake
      VERBATIM)
    target_sources(${name} PRIVATE ${rewritten})
    get_filename_component(folder ${source} DIRECTORY)
    target_include_directories(${name} PRIVATE ${folder})
  endforeach()
  target_include_directories(${name} BEFORE PRIVATE ${here}/shim ${CMAKE_CURRENT_SOURCE_DIR})
  target_include_directories(${name} SYSTEM PRIVATE ${WEFT_CUDA_HEADERS}/cccl)
  target_compile_options(${name} PRIVATE -O1 -g1 -fno-strict-aliasing -Wno-unknown-pragmas
                         -fsanitize=alignment -fsanitize-undefined-trap-on-error
                         -include ${here}/guests/cuda_as_host.h)
  target_link_libraries(${name} PRIVATE nccl stub_runtime Threads::Threads)
  target_link_options(${name} PRIVATE LINKER:--enable-new-dtags)
  set_target_properties(${name} PROPERTIES CXX_STANDARD 17)
endfunction()
