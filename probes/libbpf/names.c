#include "names.h"

#include <stdio.h>
#include <string.h>

void name_call(struct call_id id, char name[LABEL_BYTES])
{
    const char *known = (unsigned)id.number < MAX_NUMBER ? call_names[id.abi][id.number] : NULL;
    if (known)
        snprintf(name, LABEL_BYTES, "%s", known);
    else
        snprintf(name, LABEL_BYTES, "syscall%s_%d", id.abi == ABI_COMPAT ? "32" : "", id.number);
}

/* Codes that the kernel turns into EINTR or a restart after the tracepoint has seen them. */
static const char *internal_error_name(unsigned code)
{
    switch (code) {
    case 512:
        return "ERESTARTSYS";
    case 513:
        return "ERESTARTNOINTR";
    case 514:
        return "ERESTARTNOHAND";
    case 516:
        return "ERESTART_RESTARTBLOCK";
    case 524:
        return "ENOTSUPP";
    default:
        return NULL;
    }
}

void name_error(unsigned code, char name[LABEL_BYTES])
{
    const char *known = strerrorname_np(code) ?: internal_error_name(code);
    if (known)
        snprintf(name, LABEL_BYTES, "%s", known);
    else
        snprintf(name, LABEL_BYTES, "errno_%u", code);
}

static unsigned traits_of(const char *name)
{
    if (strcmp(name, "restart_syscall") == 0)
        return TRAIT_RESUMES;
    if (strstr(name, "sigreturn"))
        return TRAIT_NEVER_FAILS;
    for (const struct call_role *call = call_roles; call->name; call++)
        if (strcmp(call->name, name) == 0)
            return call->returns_bytes ? TRAIT_RETURNS_BYTES : 0;
    return 0;
}

void fill_traits(struct settings *settings)
{
    for (int abi = 0; abi < ABI_COUNT; abi++)
        for (int number = 0; number < MAX_NUMBER; number++)
            if (call_names[abi][number])
                settings->traits[abi][number] = traits_of(call_names[abi][number]);
}
