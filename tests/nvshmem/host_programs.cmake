# The programs of the test_host files.
add_cuda_program(nvshmem_host_cases NVSHMEM host_main.cpp host_life.cu host_rma.cpp host_atomics.cpp
                 host_collectives.cpp host_memory.cpp host_teams.cpp host_state.cpp
                 host_mistakes.cpp)

add_executable(nvshmem_client host_client.c)
target_link_libraries(nvshmem_client PRIVATE nvshmem_host shmem)

# The library as it will be when its ABI has the next minor version.
set(abi ${PROJECT_SOURCE_DIR}/include/weft/nvshmem/abi.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${abi})
file(READ ${abi} text)
string(REGEX REPLACE "(define WEFT_NVSHMEM_ABI_MINOR) ([0-9]+)" "\\1 (\\2 + 1)" text "${text}")
file(CONFIGURE OUTPUT later/weft/nvshmem/abi.h CONTENT "${text}" @ONLY)
add_library(nvshmem_later MODULE $<TARGET_OBJECTS:nvshmem_host>
            ${PROJECT_SOURCE_DIR}/src/nvshmem/life.c ${PROJECT_SOURCE_DIR}/src/nvshmem/units.c)
target_include_directories(nvshmem_later BEFORE PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/later)
target_link_libraries(nvshmem_later PRIVATE weft_nvshmem)
target_link_options(nvshmem_later PRIVATE LINKER:-z,nodelete LINKER:-soname,libnvshmem_host.so.3
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/api/nvshmem/exports.map)
set_target_properties(nvshmem_later PROPERTIES OUTPUT_NAME nvshmem_host SUFFIX .so.3
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/later)
add_dependencies(nvshmem_later nvshmem_host)

if(NOT WEFT_KERNEL_IMAGE OR WEFT_SANITIZE)
  return()
endif()

# One program in the two ways that programs are linked, with a shared object and a module each.
set(nvcc ${WEFT_NVCC} -std=c++17 -Wno-deprecated-gpu-targets ${WEFT_PROGRAM_FLAGS}
    ${WEFT_PROGRAM_TARGETS} -I${PROJECT_SOURCE_DIR}/include -Xcompiler=-fPIC,-fvisibility=hidden)
set(libraries -L$<TARGET_FILE_DIR:nvshmem_host> -Xlinker=-rpath=$<TARGET_FILE_DIR:nvshmem_host>
    -lnvshmem_host)
function(compile_for_linking output source)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${nvcc} ${ARGN} -MD -MF ${output}.d -o ${output} ${CMAKE_CURRENT_SOURCE_DIR}/${source}
    DEPENDS ${source}
    DEPFILE ${output}.d
    VERBATIM)
endfunction()

set(made ${CMAKE_CURRENT_BINARY_DIR}/linked.fatbin)
compile_for_linking(${made} host_link_part.cu -fatbin)
set(usual_flags -rdc=true)
set(usual_archive -lnvshmem_device)
foreach(line plain usual)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/linked_${line})
  set(flags ${${line}_flags})
  set(links ${libraries} ${${line}_archive})
  compile_for_linking(${stem}_main.o host_link_main.cu -c ${flags})
  compile_for_linking(${stem}_part.o host_link_part.cu -c ${flags})
  add_custom_command(
    OUTPUT ${stem} ${stem}.so
    COMMAND ${nvcc} ${flags} -o ${stem} ${stem}_main.o ${stem}_part.o ${links}
    COMMAND ${nvcc} ${flags} -shared -o ${stem}.so ${stem}_part.o ${links}
    DEPENDS ${stem}_main.o ${stem}_part.o nvshmem_host nvshmem_device
    VERBATIM)
  list(APPEND made ${stem})
endforeach()
add_custom_target(nvshmem_linked ALL DEPENDS ${made})
