/* user_object.c: counted references to a program's resources, which graphs can hold. */
#include "stub.h"

#include <stdlib.h>

struct CUuserObject_st {
    struct object object;
    CUhostFn destructor;
    void *resource;
    unsigned references, programs; /* all of them, and those that no graph holds */
};

/* The destructor runs later, on a thread of the driver's. */
static void release(CUuserObject object, unsigned count)
{
    object->references -= count;
    if (object->references)
        return;
    if (getenv("STUB_PROMPT_DESTRUCTORS"))
        object->destructor(object->resource);
    else
        operation_submit(operation_create(&(struct action){
            .type = CALLBACK, .callback = object->destructor, .to = object->resource }));
    object_destroy(object);
}

void user_objects_share(struct list *to, const struct list *from)
{
    EACH (struct CUuserObject_st, object, *from) {
        object->references++;
        list_add(to, object);
    }
}

static void drop_later(void *objects)
{
    pthread_mutex_lock(&big_lock);
    user_objects_drop(objects, NULL);
    pthread_mutex_unlock(&big_lock);
    free(objects);
}

void user_objects_drop(struct list *objects, struct operation *after)
{
    if (!after || after->done) {
        EACH (struct CUuserObject_st, object, *objects)
            release(object, 1);
        list_clear(objects);
        return;
    }
    struct operation *operation = operation_create(&(struct action){
        .type = CALLBACK, .callback = drop_later, .to = duplicate(objects, sizeof *objects) });
    *objects = (struct list){ 0 };
    operation_follow(operation, after);
    operation_submit(operation);
}

CUresult cuUserObjectCreate(CUuserObject *object, void *resource, CUhostFn destructor,
                            unsigned references, unsigned flags)
{
    CALL(0);
    if (!references || !destructor || flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)
        return MISUSE(CUDA_ERROR_INVALID_VALUE, "needs a reference, a destructor and its one flag");
    *object = object_create(USER_OBJECT, sizeof **object, NULL);
    (*object)->destructor = destructor;
    (*object)->resource = resource;
    (*object)->references = (*object)->programs = references;
    return CUDA_SUCCESS;
}

static CUresult take_from_program(CUuserObject object, unsigned count)
{
    TRY(object_check(object, USER_OBJECT));
    if (count > object->programs)
        return MISUSE(CUDA_ERROR_INVALID_VALUE, "the caller lacks that many references");
    object->programs -= count;
    return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count)
{
    CALL(UNDOES);
    TRY(take_from_program(object, count));
    release(object, count);
    return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned flags)
{
    CALL(0);
    TRY(object_check(graph, GRAPH));
    unsigned moved = flags & CU_GRAPH_USER_OBJECT_MOVE ? count : 0;
    TRY(take_from_program(object, moved));
    object->references += count - moved;
    while (count--)
        list_add(&graph->user_objects, object);
    return CUDA_SUCCESS;
}
