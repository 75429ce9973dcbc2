#include "common/flags.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "common/process.h"

static void store_whole(const struct flag *flag, const char *text)
{
    bool may_be_unlimited = flag->max == (double)UNLIMITED;
    if (may_be_unlimited && strcmp(text, "inf") == 0) {
        *flag->whole = UNLIMITED;
        return;
    }
    char *end;
    *flag->whole = strtol(text, &end, 10);
    double value = (double)*flag->whole;
    if (end != text && *end == '\0' && value >= flag->min && value <= flag->max)
        return;
    if (may_be_unlimited)
        fail_usage("--%s takes a whole number from %.0f up, or inf, not '%s'.", flag->name,
                   flag->min, text);
    fail_usage("--%s takes a whole number from %.0f to %.0f, not '%s'.", flag->name, flag->min,
               flag->max, text);
}

static void store_number(const struct flag *flag, const char *text)
{
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end != '\0' || !(value >= flag->min && value <= flag->max))
        fail_usage("--%s takes a number from %g to %.0f, not '%s'.", flag->name, flag->min,
                   flag->max, text);
    *flag->number = value;
}

void flags_parse(int argc, char **argv, const struct flag *flags, size_t flag_count)
{
    struct option *options = allocate(flag_count + 1, sizeof *options);
    for (size_t i = 0; i < flag_count; i++) {
        options[i].name = flags[i].name;
        options[i].has_arg = flags[i].present ? no_argument : required_argument;
    }
    int result, index;
    while ((result = getopt_long(argc, argv, "", options, &index)) == 0) {
        const struct flag *flag = &flags[index];
        if (flag->present)
            *flag->present = true;
        else if (flag->text)
            *flag->text = optarg;
        else if (flag->whole)
            store_whole(flag, optarg);
        else
            store_number(flag, optarg);
    }
    free(options);
    if (result != -1 || optind < argc)
        fail_usage("wrong arguments. See `loopprof server --help` or `loopprof load --help`.");
}
