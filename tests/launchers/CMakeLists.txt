add_executable(launcher_steps steps.c)
target_link_libraries(launcher_steps PRIVATE nccl shmem)

# The tests build this with pmix.h. This only gives clang-tidy its flags.
add_library(launcher_pmix_abi OBJECT EXCLUDE_FROM_ALL pmix_abi.c)
target_link_libraries(launcher_pmix_abi PRIVATE weft_base)
