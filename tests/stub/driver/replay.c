/* replay.c: instantiating graphs and launching them. */
#include "stub.h"

struct CUgraphExec_st {
    struct object object;
    CUgraph copy; /* with each node after those that it depends on */
    struct operation *last_launch;
};

/* False if the graph has a cycle. */
static bool copy_nodes(CUgraph copy, const struct list *order)
{
    EACH (struct CUgraphNode_st, node, *order)
        node->copy = NULL;
    EACH (struct CUgraphNode_st, node, *order) {
        node->copy = graph_add(copy, &node->action, &(struct list){ 0 });
        node->copy->waits = node->waits;
        node->copy->records = node->records;
        EACH (struct CUgraphNode_st, dependency, node->dependencies) {
            if (!dependency->copy)
                return false;
            list_add(&node->copy->dependencies, dependency->copy);
        }
    }
    return true;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *exec, CUgraph graph, unsigned long long flags)
{
    CALL(IN_CONTEXT);
    (void)flags;
    TRY(object_check(graph, GRAPH));
    struct list order = { 0 };
    EACH (struct CUgraphNode_st, node, graph->nodes)
        graph_visit(node, &order);
    graph_forget_visits(graph);
    CUgraph copy = graph_create();
    bool acyclic = copy_nodes(copy, &order);
    list_clear(&order);
    if (!acyclic) {
        graph_destroy(copy);
        return MISUSE(CUDA_ERROR_INVALID_VALUE, "the graph has a cycle");
    }
    user_objects_share(&copy->user_objects, &graph->user_objects);
    *exec = object_create(GRAPH_EXEC, sizeof **exec, context_current());
    (*exec)->copy = copy;
    return CUDA_SUCCESS;
}

/* Launches in flight go on, and keep the user objects until they end. */
CUresult cuGraphExecDestroy(CUgraphExec exec)
{
    CALL(UNDOES);
    TRY(object_check(exec, GRAPH_EXEC));
    user_objects_drop(&exec->copy->user_objects, exec->last_launch);
    graph_destroy(exec->copy);
    operation_assign(&exec->last_launch, NULL);
    object_destroy(exec);
    return CUDA_SUCCESS;
}

static CUresult check_node(CUgraphNode node)
{
    if (node->waits)
        TRY(object_check(node->waits, EVENT));
    if (node->records)
        TRY(object_check(node->records, EVENT));
    if (node->action.type == KERNEL && node->action.function->module) /* A guest has none. */
        TRY(object_check(node->action.function->module, MODULE));
    return CUDA_SUCCESS;
}

/* An event node acts on the event as it stands at the launch, like the call that it is named for.
 * Nothing can finish meanwhile, since the lock is held. */
static void launch_node(CUgraphNode node, struct operation *start, struct operation *end)
{
    node->operation = operation_create(&node->action);
    operation_follow(node->operation, start);
    EACH (struct CUgraphNode_st, dependency, node->dependencies)
        operation_follow(node->operation, dependency->operation);
    if (node->waits)
        operation_follow(node->operation, node->waits->recorded);
    if (node->records) {
        operation_assign(&node->records->recorded, node->operation);
        node->records->capture = NULL;
    }
    operation_follow(end, node->operation);
    operation_submit(node->operation);
}

CUresult cuGraphLaunch(CUgraphExec exec, CUstream stream)
{
    CALL(0);
    TRY(object_check(exec, GRAPH_EXEC));
    TRY(stream_open_uncaptured(&stream));
    EACH (struct CUgraphNode_st, node, exec->copy->nodes)
        TRY(check_node(node));
    struct action marker = { .type = NOTHING, .context = stream->object.context };
    struct operation *start = operation_create(&marker), *end = operation_create(&marker);
    operation_follow(start, exec->last_launch);
    stream_append(stream, start);
    EACH (struct CUgraphNode_st, node, exec->copy->nodes)
        launch_node(node, start, end);
    operation_assign(&exec->last_launch, end);
    stream_append(stream, end);
    return CUDA_SUCCESS;
}
