/* Turns queued tasks into processes. Compartments take turns, so none waits behind a large pool. */
#pragma once

#include <stdbool.h>

struct supervisor;
struct planned;
struct task;

int launcher_start(struct supervisor *supervisor);
/* Ends the spawners. */
void launcher_stop(struct supervisor *supervisor);

/* Has the spawner for such workers get ready meanwhile. */
void launcher_expect(struct supervisor *supervisor, const struct planned *planned);
/* After a reload: ends the spawners that no compartment has a use for. */
void launcher_review(struct supervisor *supervisor);
void launcher_submit(struct task *task);
void launcher_withdraw(struct task *task);
/* Whether a child may exist whose pid is not known yet. */
bool launcher_awaits_pids(const struct supervisor *supervisor);
