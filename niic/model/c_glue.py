"""The C that niic compiles with a user's model: the callback, and the guards around each call."""

from collections.abc import Sequence

from niic.state import OK, RAISED

SIGNATURE = (
    "double logll_beta(double *ptr_one_chain, int nline_data, double *data_NlineNdim, double beta_one)"
)

# Doubles of filler on each side of theta and of the data. C checks no index, so a stray read lands in these.
THETA_MARGIN, DATA_MARGIN = 32, 4096

# The globals are those of Nii-C's that a model may declare extern. Being weak, they yield to the model's own.
_GLUE = """\
#undef _XOPEN_SOURCE
#define _XOPEN_SOURCE 700
#include <math.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

__attribute__((weak)) int ndim_data = {columns}, N_parm = {n_parm};
{signature};

struct arguments {{ double *data; double beta; double filler; const struct arguments *control; }};
static _Thread_local jmp_buf escape;
static _Thread_local const double *volatile point; /* of the call in progress */

void niic_exit(int status) {{ longjmp(escape, 1); }}

static const int crashes[] = {{SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}};
static struct sigaction former[5];

/* The model may have overwritten anything, so the process ends here and saves nothing more. */
static void niic_crashed(int number)
{{
    static const char *const names[] = {{{names}}};
    if (!point) {{
        for (int i = 0; i < 5; i++)
            sigaction(crashes[i], &former[i], NULL);
        raise(number);
        return;
    }}
    fprintf(stderr, "\\nError: %s crashed (%s) at ", {path}, strsignal(number));
    for (int i = 0; i < {n_parm}; i++)
        fprintf(stderr, "%s%s = %.17g", i ? ", " : "", names[i], point[i]);
    fputs(". Look for an index out of range or a bad pointer. Any checkpoint is still whole.\\n", stderr);
    _exit(1);
}}

__attribute__((constructor)) static void niic_watch(void)
{{
    struct sigaction action = {{.sa_handler = niic_crashed, .sa_flags = SA_ONSTACK}};
    for (int i = 0; i < 5; i++)
        sigaction(crashes[i], &action, &former[i]);
}}

/* The handler needs a stack of its own, in case the crash is that the model's has overflowed. */
static void niic_lend_stack(void)
{{
    static _Thread_local int done;
    static _Thread_local char spare[1 << 17];
    stack_t stack;
    if (!done && !sigaltstack(NULL, &stack) && stack.ss_flags & SS_DISABLE)
        sigaltstack(&(stack_t) {{.ss_sp = spare, .ss_size = sizeof spare}}, NULL);
    done = 1;
}}

static double niic_call(const double *theta, const struct arguments *given)
{{
    double room[{margin} + {n_parm} + {margin}];
    for (int i = 0; i < {margin}; i++)
        room[i] = room[{margin} + {n_parm} + i] = given->filler;
    memcpy(room + {margin}, theta, {n_parm} * sizeof(double));
    point = theta;
    double value = logll_beta(room + {margin}, {lines}, given->data, given->beta);
    point = NULL;
    return value;
}}

int64_t niic_callback(const double *theta, const struct arguments *given, double *value)
{{
    niic_lend_stack();
    if (setjmp(escape)) {{
        point = NULL;
        *value = NAN;
        return {on_exit};
    }}
    *value = niic_call(theta, given);
    /* A NaN that goes away with the filler came from it. */
    if (isnan(*value) && given->control && !isnan(niic_call(theta, given->control)))
        return {raised};
    return {ok};
}}
"""


def source(path: str, names: Sequence[str], shape: tuple[int, ...], reject: bool) -> str:
    """Return the glue for a table of this shape. With `reject`, a call of exit counts as NaN."""
    return _GLUE.format(
        path=_literal(path),
        names=", ".join(map(_literal, names)),
        n_parm=len(names),
        lines=shape[0],
        columns=shape[1],
        signature=SIGNATURE,
        margin=THETA_MARGIN,
        ok=OK,
        raised=RAISED,
        on_exit=OK if reject else RAISED,
    )


def _literal(text: str) -> str:
    """Write every byte as an escape, so that a user's text cannot become code."""
    return '"' + "".join(f"\\{byte:03o}" for byte in text.encode(errors="surrogateescape")) + '"'
