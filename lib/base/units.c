#include "base/units.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "base/clock.h"
#include "base/mem.h"

struct unit {
    const char *suffix;
    int64_t scale;
};

/* Leaves room to add a value to a clock or a counter. */
#define VALUE_MAX (INT64_C(1) << 62)

static int parse_scaled(const char *text, const struct unit *units, const char *expected, int64_t *value)
{
    size_t whole = strspn(text, "0123456789");
    const char *fraction = text + whole + (text[whole] == '.');
    size_t decimals = strspn(fraction, "0123456789");
    while (units->suffix && strcasecmp(units->suffix, fraction + decimals) != 0)
        units++;
    if (!units->suffix || whole + decimals == 0)
        return fail("expected %s", expected);

    int64_t number = 0, part = 0;
    for (size_t i = 0; i < whole; i++)
        if (__builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, text[i] - '0', &number))
            return fail("the number is too large");
    while (decimals--)
        part = (part + (fraction[decimals] - '0') * units->scale) / 10;
    if (__builtin_mul_overflow(number, units->scale, &number) || number > VALUE_MAX)
        return fail("the number is too large");
    *value = number + part;
    return 0;
}

int parse_size(const char *text, int64_t *bytes)
{
    static const struct unit units[] = {{"", 1},           {"b", 1},           {"k", KIB},   {"kb", KIB},
                                        {"kib", KIB},      {"m", MIB},         {"mb", MIB},  {"mib", MIB},
                                        {"g", GIB},        {"gb", GIB},        {"gib", GIB}, {"t", KIB * GIB},
                                        {"tb", KIB * GIB}, {"tib", KIB * GIB}, {0}};
    return parse_scaled(text, units, "a size such as 128M or 2G", bytes);
}

int parse_duration(const char *text, int64_t *nanoseconds)
{
    static const struct unit units[] = {
        {"", SECOND},          {"ms", MS}, {"s", SECOND}, {"m", 60 * SECOND}, {"h", 3600 * SECOND},
        {"d", 86400 * SECOND}, {0}};
    return parse_scaled(text, units, "a duration such as 3, 0.5, 90s or 2h", nanoseconds);
}

int parse_thousandths(const char *text, int64_t *thousandths)
{
    static const struct unit units[] = {{"", 1000}, {0}};
    return parse_scaled(text, units, "a number such as 2 or 0.5", thousandths);
}

int parse_count(const char *text, int64_t max, int64_t *count)
{
    static const struct unit units[] = {{"", 1}, {0}};
    if (strchr(text, '.'))
        return fail("expected a whole number");
    if (parse_scaled(text, units, "a whole number", count) < 0)
        return -1;
    return *count > max ? fail("the number is too large; the most is %lld", (long long)max) : 0;
}

struct label size_label(int64_t bytes)
{
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    size_t unit = 0;
    while (bytes >> (10 * unit) >= 1024)
        unit++;
    double value = (double)bytes / (double)(INT64_C(1) << (10 * unit));
    struct label label;
    snprintf(label.text, sizeof label.text, "%.*f %s", value != (double)(int64_t)value, value, names[unit]);
    return label;
}

struct label duration_label(int64_t nanoseconds)
{
    struct label label;
    snprintf(label.text, sizeof label.text, "%.10gs", (double)nanoseconds / (double)SECOND);
    return label;
}

int64_t keyed_number(const char *text, const char *key)
{
    for (const char *line = text; *line; line = strchrnul(line, '\n')) {
        line += *line == '\n';
        const char *rest = str_after(line, key);
        if (rest && isblank((unsigned char)*rest))
            return strtoll(rest, NULL, 10);
    }
    return -1;
}
