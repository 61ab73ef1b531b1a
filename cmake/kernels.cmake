# Compiles the kernels into one fat binary, which src/gpu/image.S embeds.
# Sets WEFT_KERNEL_IMAGE to its path, or leaves that empty in a build without nvcc.
set(WEFT_CUDA_ARCHS "" CACHE STRING "GPU architectures, such as 80;90; those that nvcc lacks are left out")
option(WEFT_LOCAL_GPUS "With no WEFT_CUDA_ARCHS, build only for this machine's GPUs if it has any" OFF)
set(WEFT_KERNELS_FROM "" CACHE PATH "Another build of this tree, whose compiled kernels are taken as they are")
set(WEFT_KERNEL_FLAGS -O3 CACHE STRING "Options of nvcc for the kernels")
option(WEFT_KEEP_PTX "Keep what nvcc makes on the way to each image, in the folder IMAGE.parts" OFF)
set(WEFT_KERNEL_IMAGE "")
if(WEFT_CUDA)
  find_program(WEFT_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
endif()
if(NOT WEFT_CUDA OR NOT WEFT_NVCC)
  message(STATUS "Weft: building for the CPU only")
  return()
endif()

execute_process(COMMAND ${WEFT_NVCC} --list-gpu-code OUTPUT_VARIABLE known)
string(REGEX MATCHALL "[0-9]+" wanted "${WEFT_CUDA_ARCHS}")
if(NOT WEFT_CUDA_ARCHS AND WEFT_LOCAL_GPUS)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE local ERROR_QUIET TIMEOUT 30)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" local "${local}")
  string(REPLACE "." "" wanted "${local}")
  foreach(arch IN LISTS wanted)
    if(arch LESS 70 OR NOT known MATCHES "sm_${arch}\n")
      set(wanted "")
    endif()
  endforeach()
endif()
if(NOT WEFT_CUDA_ARCHS AND NOT wanted)
  set(wanted 70 75 80 90 100 120)
endif()
list(REMOVE_DUPLICATES wanted)
list(SORT wanted COMPARE NATURAL)

set(archs "")
foreach(arch IN LISTS wanted)
  # Code for sm_70 runs on sm_75 too, so 75 is only for toolkits that have dropped 70.
  if(known MATCHES "sm_${arch}\n" AND NOT (arch EQUAL 75 AND 70 IN_LIST archs))
    list(APPEND archs ${arch})
    list(APPEND targets -gencode arch=compute_${arch},code=sm_${arch})
  endif()
endforeach()
if(NOT archs)
  message(FATAL_ERROR "${WEFT_NVCC} builds none of WEFT_CUDA_ARCHS (${WEFT_CUDA_ARCHS})")
endif()
# PTX for the newest lets the driver compile for GPUs that do not exist yet.
list(GET archs -1 newest)
list(APPEND targets -gencode arch=compute_${newest},code=compute_${newest})
# Examples, tests and benchmarks get code for the newest, and PTX for the oldest.
list(GET archs 0 oldest)
set(WEFT_PROGRAM_TARGETS -gencode arch=compute_${newest},code=sm_${newest})
if(oldest LESS newest)
  list(APPEND WEFT_PROGRAM_TARGETS -gencode arch=compute_${oldest},code=compute_${oldest})
endif()
message(STATUS "Weft: building kernels for ${archs} with ${WEFT_NVCC}")

# Runs nvcc on a layer's kernels to make `output`, again whenever a file that they include changes.
function(compile_kernels layer output)
  if(WEFT_KERNELS_FROM)
    get_filename_component(name ${output} NAME)
    add_custom_command(OUTPUT ${output} DEPENDS ${WEFT_KERNELS_FROM}/${name} VERBATIM
                       COMMAND ${CMAKE_COMMAND} -E copy ${WEFT_KERNELS_FROM}/${name} ${output})
    return()
  endif()
  set(source ${PROJECT_SOURCE_DIR}/src/${layer}/kernels/kernels.cu)
  if(WEFT_KEEP_PTX)
    file(MAKE_DIRECTORY ${output}.parts)
    list(APPEND ARGN --keep --keep-dir=${output}.parts)
  endif()
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${WEFT_NVCC} -std=c++17 ${WEFT_KERNEL_FLAGS} -Wno-deprecated-gpu-targets ${ARGN}
            "$<$<BOOL:${WEFT_WERROR}>:--Werror=all-warnings>" -I${PROJECT_SOURCE_DIR}/src
            -I${PROJECT_SOURCE_DIR}/include
            -MD -MF ${output}.d -o ${output} ${source}
    DEPENDS ${source}
    DEPFILE ${output}.d
    COMMAND_EXPAND_LISTS VERBATIM)
endfunction()

set(WEFT_KERNEL_IMAGE ${PROJECT_BINARY_DIR}/kernels.fatbin)
compile_kernels(gpu ${WEFT_KERNEL_IMAGE} --fatbin --threads 0 ${targets})
add_custom_target(weft_kernels DEPENDS ${WEFT_KERNEL_IMAGE})

# NVSHMEM's are an image of their own, which libnccl does not carry.
set(WEFT_NVSHMEM_IMAGE ${PROJECT_BINARY_DIR}/nvshmem.fatbin)
compile_kernels(nvshmem ${WEFT_NVSHMEM_IMAGE} --fatbin --threads 0 ${targets})
add_custom_target(weft_nvshmem_kernels DEPENDS ${WEFT_NVSHMEM_IMAGE})

# For tools/check_ptx.py: the oldest architecture's PTX.
compile_kernels(gpu ${PROJECT_BINARY_DIR}/kernels.ptx --ptx -arch=compute_${oldest})
compile_kernels(nvshmem ${PROJECT_BINARY_DIR}/nvshmem.ptx --ptx -arch=compute_${oldest})
add_custom_target(weft_ptx DEPENDS ${PROJECT_BINARY_DIR}/kernels.ptx ${PROJECT_BINARY_DIR}/nvshmem.ptx)
