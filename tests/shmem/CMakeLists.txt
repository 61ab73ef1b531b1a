# The cases expand the typed families several times over, and gain nothing from optimisation.
add_compile_options(-O0)

foreach(name rma atomics waits collectives teams memory threads remote life faults)
  add_executable(shmem_${name} ${name}.c)
  target_link_libraries(shmem_${name} PRIVATE shmem unit_cases m)
endforeach()

add_executable(shmem_with_nccl with_nccl.c)
target_link_libraries(shmem_with_nccl PRIVATE shmem nccl unit_cases)

add_executable(shmem_blocks blocks.c)
target_link_libraries(shmem_blocks PRIVATE weft_shmem unit_cases m)

# Init moves the executable's variables, while the library's threads write to their own. So the
# cases that link the library's insides must live in a shared object, with their main.
add_library(shmem_request_cases SHARED requests.c ../unit/cases.c)
target_include_directories(shmem_request_cases PRIVATE ../unit)
target_link_libraries(shmem_request_cases PRIVATE weft_shmem m)
file(CONFIGURE OUTPUT empty.c CONTENT "extern int nothing;\n")
add_executable(shmem_requests ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
target_link_libraries(shmem_requests PRIVATE shmem_request_cases)

# The tests build this with oshcc. This only gives clang-tidy its flags.
add_library(shmem_programs OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/shmem_timer.c)
target_link_libraries(shmem_programs PRIVATE shmem)
