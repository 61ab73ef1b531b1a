# One static library a layer, so that a test links only the layers that it needs.
# Each layer sees those before it in this list.
set(below Threads::Threads ${CMAKE_DL_LIBS})
foreach(layer base plan driver node control memory net link cpu gpu diag observe comm shmem nvshmem)
  file(GLOB sources CONFIGURE_DEPENDS ${layer}/*.c ${layer}/*.S)
  add_library(weft_${layer} STATIC ${sources})
  target_include_directories(weft_${layer} PUBLIC . ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(weft_${layer} PUBLIC ${below})
  set_target_properties(weft_${layer} PROPERTIES C_VISIBILITY_PRESET hidden)
  set(below weft_${layer})
endforeach()

# Ranks compare their releases, and layers cannot include the public header that has the number.
set(public_header ${PROJECT_SOURCE_DIR}/include/weft.h)
file(STRINGS ${public_header} release REGEX "^#define WEFT_VERSION ")
string(REPLACE "#define WEFT_VERSION " "" release "${release}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${public_header})
set_source_files_properties(control/root.c PROPERTIES COMPILE_DEFINITIONS WF_RELEASE=${release})

# An environment plugin is told the version of NCCL.
set(nccl_header ${PROJECT_SOURCE_DIR}/include/nccl.h)
file(STRINGS ${nccl_header} numbers REGEX "^#define NCCL_(MAJOR|MINOR|PATCH) ")
list(TRANSFORM numbers REPLACE "#define ([A-Z_]+) " "WF_\\1=")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${nccl_header})
set_source_files_properties(base/environment_plugin.c PROPERTIES COMPILE_DEFINITIONS "${numbers}")

# libibverbs is opened at run time, so its headers are enough. This macro came with rdma-core 28.
include(CheckSymbolExists)
check_symbol_exists(IBV_ACCESS_OPTIONAL_RANGE infiniband/verbs.h WEFT_HAVE_VERBS)
if(WEFT_HAVE_VERBS)
  target_compile_definitions(weft_net PRIVATE WF_HAVE_VERBS)
else()
  unset(WEFT_HAVE_VERBS CACHE) # They may be installed by the next time.
  file(GLOB sources net/verbs_*.c)
  list(FILTER sources EXCLUDE REGEX "verbs_notes.c$")
  set_source_files_properties(${sources} PROPERTIES HEADER_FILE_ONLY ON)
endif()

# So is libfabric. This macro came with its release 1.9.
check_symbol_exists(FI_MR_HMEM rdma/fabric.h WEFT_HAVE_LIBFABRIC)
if(WEFT_HAVE_LIBFABRIC)
  target_compile_definitions(weft_net PRIVATE WF_HAVE_LIBFABRIC)
else()
  unset(WEFT_HAVE_LIBFABRIC CACHE)
  file(GLOB sources net/fabric_*.c)
  set_source_files_properties(${sources} PROPERTIES HEADER_FILE_ONLY ON)
endif()

if(WEFT_KERNEL_IMAGE)
  add_dependencies(weft_gpu weft_kernels)
  set_source_files_properties(gpu/image.c PROPERTIES COMPILE_DEFINITIONS WF_HAVE_KERNELS)
  set_source_files_properties(gpu/image.S PROPERTIES OBJECT_DEPENDS ${WEFT_KERNEL_IMAGE}
                              COMPILE_DEFINITIONS WF_KERNEL_IMAGE="${WEFT_KERNEL_IMAGE}")
endif()

if(WEFT_NVSHMEM_IMAGE)
  add_dependencies(weft_nvshmem weft_nvshmem_kernels)
  set_source_files_properties(nvshmem/image.S PROPERTIES OBJECT_DEPENDS ${WEFT_NVSHMEM_IMAGE}
                              COMPILE_DEFINITIONS WF_KERNEL_IMAGE="${WEFT_NVSHMEM_IMAGE}")
endif()

# A library is one folder of api/, with the layers below it linked in and hidden.
function(add_interface name folder version layer)
  file(GLOB sources CONFIGURE_DEPENDS api/${folder}/*.c)
  add_library(${name} SHARED ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${name} PRIVATE ${layer})
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/api/${folder}/exports.map)
  # nodelete: the control thread and the driver's callbacks may outlive a dlclose.
  target_link_options(${name} PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
  set_target_properties(${name} PROPERTIES SOVERSION ${version} LINK_DEPENDS ${exports}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/weft)
  install(TARGETS ${name} LIBRARY DESTINATION lib/weft)
endfunction()

add_interface(nccl nccl 2 weft_comm)
add_interface(shmem openshmem 1 weft_shmem)
add_interface(nvshmem_host nvshmem 3 weft_nvshmem)
offer_without_nvshmem(libnccl.so libnccl.so.2 libshmem.so libshmem.so.1)

# The device calls are all in headers. This is for link lines that name the archive.
add_library(nvshmem_device STATIC api/nvshmem/archive/nothing.c)
set_target_properties(nvshmem_device PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/weft)
install(TARGETS nvshmem_device ARCHIVE DESTINATION lib/weft)
