/* Gives the JDK's launchers our agent. With JAVA_TOOL_OPTIONS, the JVM would write to stderr. */
#include "preload.h"

#include "modules.h"
#include "notices.h"
#include "settings.h"
#include "versions.h"

/* The JVM refuses to start with an agent when it is to write an archive of classes. */
static const char *const ARCHIVING[] = {
    "ArchiveClassesAtExit", "AutoCreateSharedArchive", "RecordDynamicDumpInfo", "DumpSharedSpaces",
    "-Xshare:dump",         "AOTMode=record",          "AOTMode=create",        "AOTCacheOutput",
};
/* With these it refuses an agent, or an archive that it was told to use. */
static const char *const REFUSING[] = {"-minimal", "AOTMode=on"};

static const char *const OPTION_VARIABLES[] = {"JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS"};
static const char *const OPTION_FILES[] = {"-XX:VMOptionsFile=", "-XX:Flags="};

static bool text_gives(const char *text, const char *option) {
    for (size_t index = 0; text && index < COUNT(OPTION_FILES); index++) {
        const char *name = strstr(text, OPTION_FILES[index]);
        if (!name) continue;
        char path[PATH_MAX];
        name += strlen(OPTION_FILES[index]);
        snprintf(path, sizeof path, "%.*s", (int)strcspn(name, " "), name);
        if (file_may_hold(name, option) || file_may_hold(path, option)) return true;
    }
    return text && strstr(text, option);
}

/* The launcher has put @files and JDK_JAVA_OPTIONS among the arguments by now. */
static bool any_given(const char *const *options, size_t option_count, int count, char **words) {
    for (const char *const *option = options; option < options + option_count; option++) {
        for (int index = 1; index < count; index++)
            if (*words[index] == '-' && text_gives(words[index], *option)) return true;
        for (size_t index = 0; index < COUNT(OPTION_VARIABLES); index++)
            if (text_gives(variable_in(environ, OPTION_VARIABLES[index]), *option)) return true;
    }
    return false;
}

static bool takes_agent(const char *version, int count, char **words) {
    Notice why_not;
    if (!has_trait(parse_version(version + 2 * starts_with(version, "1.")), JVM_TAKES_AGENT) ||
        any_given(REFUSING, COUNT(REFUSING), count, words))
        why_not = JVM_REFUSES_AGENTS;
    else if (any_given(ARCHIVING, COUNT(ARCHIVING), count, words))
        why_not = JVM_WRITES_ARCHIVE;
    else
        return true;
    post_notice(why_not);
    return false;
}

/* The JVM refuses to start without an agent that it was given, and takes = for the end of its path. */
static char *agent_option(const char *prefix) {
    char *option, *path;
    if (!path_beside_library(&path, "jvm_agent.abi3.so") || strchr(path, '=')) return NULL;
    return asprintf(&option, "%s-agentpath:%s", prefix, path) < 0 ? NULL : option;
}

typedef int Launcher(int, char **, int, const char **, int, const char **, const char *,
                     const char *, const char *, const char *, unsigned char, unsigned char,
                     unsigned char, int);

/* The main function of `java`, `javac` and their kin does nothing but call this. */
EXPORTED int JLI_Launch(int count, char **words, int tool_count, const char **tool_words,
                        int class_count, const char **classes, const char *full_version,
                        const char *version, const char *program, const char *launcher,
                        unsigned char is_tool, unsigned char expands_wildcards,
                        unsigned char is_windowed, int policy) {
    bool is_wanted = *settings.folder && count > 1 && full_version;
    char *agent = is_wanted ? agent_option(is_tool ? "-J" : "") : NULL, **longer;
    /* The launcher may execute itself anew, with the arguments that we gave it. */
    if (agent && strcmp(words[1], agent) != 0 && takes_agent(full_version, count, words) &&
        (longer = calloc(count + 3, sizeof *words))) {
        longer[0] = words[0], longer[1] = agent;
        longer[2] = is_tool ? "-J-XX:+PreserveFramePointer" : "-XX:+PreserveFramePointer";
        memcpy(longer + 3, words + 1, (count - 1) * sizeof *words);
        count += 2, words = longer;
    }
    Launcher *next = next_symbol("JLI_Launch");
    return next(count, words, tool_count, tool_words, class_count, classes, full_version, version,
                program, launcher, is_tool, expands_wildcards, is_windowed, policy);
}
