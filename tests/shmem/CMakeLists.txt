# The cases expand the typed families several times over, and gain nothing from optimisation.
add_compile_options(-O0)

foreach(name rma atomics waits collectives teams memory threads remote life faults)
  add_executable(shmem_${name} ${name}.c)
  target_link_libraries(shmem_${name} PRIVATE shmem unit_cases m)
endforeach()

add_executable(shmem_with_nccl with_nccl.c)
target_link_libraries(shmem_with_nccl PRIVATE shmem nccl unit_cases)

foreach(name blocks requests)
  add_executable(shmem_${name} ${name}.c)
  target_link_libraries(shmem_${name} PRIVATE weft_shmem unit_cases m)
endforeach()

# The tests build this with oshcc. This only gives clang-tidy its flags.
add_library(shmem_programs OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/shmem_timer.c)
target_link_libraries(shmem_programs PRIVATE shmem)
