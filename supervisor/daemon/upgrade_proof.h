/* What the running supervisor and the installed program agree on, for the trial before an upgrade.
 */
#pragma once

/* Said outright, since any program might exit with 0. */
#define PROVEN "can take over"

enum {
    PROOF_STATE_FD = 3,
    PROOF_VERDICT_FD = 4,
};
