/* Turns queued tasks into processes. Compartments take turns, so none waits behind a large pool. */
#pragma once

struct supervisor;
struct task;

int launcher_start(struct supervisor *supervisor);
void launcher_submit(struct task *task);
void launcher_withdraw(struct task *task);
/* After a spawner's answer, which makes room for another request. */
void launcher_resume(struct supervisor *supervisor);
