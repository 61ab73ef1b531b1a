/* checker/mutations.c: plans broken on purpose, each with the complaint that it must draw. */
#include "mutation.h"

static const struct subject
    whole = { WF_ALL_REDUCE, "whole", WF_STREAM, 4, false, WF_GPU_MEMORY },
    broadcast_in_place = { WF_BROADCAST, "whole", WF_STREAM, 4, true, WF_GPU_MEMORY },
    alone = { WF_ALL_REDUCE, "whole", WF_STREAM, 1, false, WF_GPU_MEMORY },
    eager = { WF_ALL_REDUCE, "whole", WF_EAGER, 4, false, WF_GPU_MEMORY },
    eager_in_place = { WF_ALL_REDUCE, "whole", WF_EAGER, 4, true, WF_GPU_MEMORY },
    sliced = { WF_ALL_REDUCE, "sliced", WF_STREAM, 4, false, WF_GPU_MEMORY },
    windows = { WF_ALL_REDUCE, "windows", WF_DIRECT, 4, false, WF_GPU_MEMORY },
    scatter_in_place = { WF_REDUCE_SCATTER, "blocks", WF_STREAM, 2, true, WF_GPU_MEMORY },
    gather = { WF_ALL_GATHER, "blocks", WF_STREAM, 4, false, WF_GPU_MEMORY },
    exchange = { WF_ALL_TO_ALL, "blocks", WF_STREAM, 4, false, WF_GPU_MEMORY },
    relay = { WF_BROADCAST, "sliced", WF_STREAM, 4, false, WF_GPU_MEMORY },
    fetched = { WF_ALL_REDUCE, "fetched", WF_STREAM, 4, false, WF_GPU_MEMORY },
    broadcast = { WF_BROADCAST, "whole", WF_STREAM, 4, false, WF_GPU_MEMORY };

static void shorten_parts(struct wf_plan *plan, uint64_t bytes)
{
    plan->part_bytes -= bytes;
    plan->total_bytes -= (uint64_t)plan->ranks * bytes;
}

static void repeat_phase(struct wf_plan *plan, int phase)
{
    plan->phases[plan->phase_count++] = plan->phases[phase];
}

/* clang-format off */
MUTATION(one_rank_with_another_protocol, whole, "disagrees about the protocol",
         if (plan->rank == 2) plan->protocol = WF_DIRECT)
MUTATION(one_rank_with_fewer_channels, whole, "disagrees about the channels",
         plan->channels -= plan->rank == 2)
MUTATION(one_rank_with_more_rounds, whole, "disagrees about the rounds",
         plan->rounds += plan->rank == 2)
MUTATION(a_root_that_counts_only_its_own_hops, relay, "disagrees about the hops",
         if (plan->rank == plan->root) plan->hops = 1)
MUTATION(one_rank_with_more_slack, whole, "disagrees about the slack",
         plan->slack += plan->rank == 2)
MUTATION(a_channel_too_many, whole, "channels that the fabric lacks", plan->channels++)
MUTATION(a_phase_too_many, sliced, "too many phases", plan->phase_count = WF_MAX_PHASES + 1)
MUTATION(a_piece_too_large_to_count, windows, "too large for a kernel",
         plan->piece_bytes = WF_MAX_PIECE_BYTES + 16)
MUTATION(a_piece_of_odd_words, whole, "spoil the alignment", plan->piece_bytes -= 4)
MUTATION(a_stream_of_one_beat, alone, "before its headers are checked",
         plan->rounds = 1, plan->hops = 0)
MUTATION(a_second_direct_phase, windows, "not a single phase", repeat_phase(plan, 0))
MUTATION(a_set_within_each_step, sliced, "not single", plan->phases[0].to = WF_OTHERS)
MUTATION(a_step_with_no_source, alone, "empty side", plan->phases[0].from = WF_OTHERS)
MUTATION(sources_with_no_reduction, whole, "does not reduce", plan->phases[1].flags = 0)
MUTATION(windows_in_a_stream, whole, "outside a direct plan",
         plan->phases[1].flags |= WF_IN_WINDOWS)
MUTATION(fetching_from_mailboxes, eager, "fetches outside a stream",
         plan->phases[1].flags |= WF_FETCHES)

MUTATION(a_lag_too_long, whole, "more than the plan's hops", plan->phases[1].lag++)
MUTATION(a_hop_too_few, sliced, "sends a message at the last lag", plan->hops--)
MUTATION(a_receive_in_the_beat_of_its_send, whole, "at lag 0", plan->phases[1].lag = 0)
MUTATION(a_receive_a_lag_late, whole, "may not have written",
         plan->hops++, plan->phases[1].lag++, plan->rounds = 1)
MUTATION(a_receive_a_lag_early, sliced, "again", plan->phases[2].lag--)
MUTATION(a_send_a_lag_late, sliced, "may not have written", plan->phases[0].lag++)
MUTATION(no_slack, whole, "deadlock", plan->slack = 0)
MUTATION(slack_too_large_for_the_slots, whole, "still to be read",
         plan->slack = WF_BEAT_SLOTS / 2 + 1)
MUTATION(slack_too_large_for_the_previous_call, whole, "one of the previous call",
         claim->first_beat = WF_BEAT_SLOTS, plan->rounds = 1,
         plan->slack = WF_BEAT_SLOTS - WF_MAX_SLACK + 1)
MUTATION(slack_too_large_for_the_next_call, whole, "the next call allows",
         plan->rounds = 1, plan->slack = WF_MAX_SLACK + 1)
MUTATION(a_slot_too_few, whole, "slot that the fabric lacks",
         claim->fabric.layout.rings[WF_COLLECTIVE_TRAFFIC].slots = WF_BEAT_SLOTS - 1)

MUTATION(two_eager_rounds, eager, "not one round over one hop", plan->rounds = 2)
MUTATION(two_eager_hops, eager, "not one round over one hop", plan->hops = 2)
MUTATION(eager_slack, eager, "not one round over one hop", plan->slack = 2)
MUTATION(a_late_eager_send, eager, "at the last lag", plan->phases[0].lag = 1)
MUTATION(an_eager_reduction_of_the_others, eager, "not over all ranks",
         plan->phases[1].from = WF_OTHERS)
MUTATION(two_eager_messages_to_a_peer, eager, "overlaps another", repeat_phase(plan, 0))
MUTATION(a_piece_larger_than_a_mailbox, eager, "does not fit its mailbox", plan->piece_bytes += 16)
MUTATION(eager_sends_spread_over_threads, eager_in_place, "race between the threads",
         plan->phases[0].each = WF_OTHERS, plan->phases[0].to = WF_PEER)
MUTATION(an_eager_store_before_the_send, eager_in_place, "race between the threads",
         swap_phases(plan, 0, 1))

MUTATION(a_piece_larger_than_a_slot, whole, "does not fit its slot",
         plan->piece_bytes = SLOT_BYTES + 16)
MUTATION(two_hops_with_a_whole_slot_each, sliced, "does not fit its slot",
         plan->piece_bytes = SLOT_BYTES)
MUTATION(all_steps_sending_to_the_root, sliced, "overlaps another", plan->phases[0].to = WF_ROOT)
MUTATION(one_rank_with_shorter_pieces, whole, "bytes, but rank",
         plan->piece_bytes -= plan->rank == 2 ? 16 : 0)
MUTATION(a_message_that_nobody_takes, broadcast, "leaves a message behind",
         plan->rounds = 1, plan->phase_count -= plan->rank == 2)
MUTATION(a_message_that_nobody_sends, broadcast, "may not have written",
         if (plan->rank == plan->root) plan->phases[0].to = WF_SELF)
MUTATION(a_rank_that_waits_instead_of_fetching, fetched, "may not have written",
         if (plan->rank == 2) plan->phases[2].flags = 0)
MUTATION(a_result_that_goes_to_no_holder, fetched, "may not have written",
         if (plan->rank == 2) plan->phases[1].to = WF_SELF)
MUTATION(a_cut_through_an_element, whole, "splits an element", plan->part_bytes -= 2)
MUTATION(a_load_past_the_input, gather, "outside rank 1's input",
         plan->phases[0].from_part = plan->rank == 1 ? WF_OWN_PART : WF_FIRST_PART)
MUTATION(a_store_past_the_output, scatter_in_place, "outside rank 1's output",
         plan->phases[1].to_part = WF_OWN_PART)
MUTATION(inputs_outside_windows, windows, "input need not be in a window",
         claim->inputs_in_windows = false)
MUTATION(outputs_outside_windows, windows, "output need not be in a window",
         claim->outputs_in_windows = false)

MUTATION(all_ranks_storing_one_slice, windows, "race between ranks",
         plan->phases[0].to_part = WF_FIRST_PART)
MUTATION(parts_shifted_by_a_piece, scatter_in_place, "race between channels",
         shorten_parts(plan, plan->piece_bytes))
MUTATION(all_steps_storing_one_block, gather, "a second store",
         plan->phases[1].to_part = WF_FIRST_PART, plan->phases[0].to = WF_OTHERS)
MUTATION(a_source_askew_to_its_target, scatter_in_place, "overlap in part",
         plan->channels = 1, shorten_parts(plan, 4))
MUTATION(a_store_in_the_beat_of_a_send, broadcast_in_place, "race between the steps of a beat",
         if (plan->rank == plan->root) plan->phases[0].to = WF_OTHERS, repeat_phase(plan, 0),
         plan->phases[1].to = WF_SELF, plan->phases[1].flags = WF_REDUCES)
MUTATION(a_store_one_beat_after_the_load, scatter_in_place, "race between beats that overlap",
         plan->channels = 1, plan->slack = 2, plan->part_bytes += plan->piece_bytes)
MUTATION(a_load_one_beat_after_the_store, scatter_in_place, "input that was overwritten",
         plan->channels = 1, plan->slack = 1, shorten_parts(plan, plan->piece_bytes))
MUTATION(a_phase_run_twice, alone, "a second store", repeat_phase(plan, 0))

MUTATION(inputs_scaled_by_their_senders, whole, "a second time",
         plan->phases[0].flags = WF_REDUCES)
MUTATION(a_relayed_value_taken_for_an_input, relay, "out of rank order",
         if (plan->rank != plan->root) plan->phases[1].flags = WF_REDUCES)
MUTATION(the_wrong_slice_sent, sliced, "different offsets", plan->phases[0].from_part = WF_OWN_PART)
MUTATION(a_rank_leaving_itself_out, whole, "wrong ranks", plan->phases[1].from = WF_OTHERS)
MUTATION(the_wrong_block_sent, exchange, "wrong offset", plan->phases[0].from_part = WF_OWN_PART)
MUTATION(a_lone_rank_that_only_copies, alone, "never reduced", plan->phases[0].flags = 0)
MUTATION(a_broadcast_that_reduces, broadcast, "was reduced",
         if (plan->rank == plan->root) plan->phases[0].flags = WF_REDUCES)
MUTATION(a_round_too_few, sliced, "never written", plan->rounds--)
MUTATION(a_root_that_forgets_its_own_copy, broadcast, "never written",
         if (plan->rank == plan->root) plan->phases[0].to = WF_OTHERS)
/* clang-format on */
