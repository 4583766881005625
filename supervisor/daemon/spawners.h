/* The programs that fork for the supervisor. */
#pragma once

#include "base/error.h"

struct planned;
struct supervisor;
struct task;

int spawners_start(struct supervisor *supervisor);
void spawners_stop(struct supervisor *supervisor);
/* Has the spawner for such workers get ready meanwhile. */
void spawners_expect(struct supervisor *supervisor, const struct planned *planned);
/* After a reload: ends those that no compartment has a use for. */
void spawners_review(struct supervisor *supervisor);

/* For the launcher. The task is REQUESTED if this succeeds. */
int spawners_ask_for(struct task *task, struct error *error);
/* Those not yet answered. While there is one, a child may exist whose pid is not known. */
unsigned spawners_requests(const struct supervisor *supervisor);
