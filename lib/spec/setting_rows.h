/* Every setting of a box or a sandbox, one row each. The field of struct settings, the option of each applet
 * that takes it, its place in a chain, its JSON key, its default and its help all come from the row.
 *
 *   SETTING_ROW(type, field, flag, …)   the rest are fields of struct opt
 *   OTHER_FLAG(name, field, flag, …)    one more way to give the field of an earlier row */
#pragma once

/* clang-format off */
#define SETTING_ROWS(SETTING_ROW, OTHER_FLAG) \
    SETTING_ROW(const char *, image, "image", .parse = opt_text, \
        .key = "image", .form = &as_text, .variable = "KERN_MCP_IMAGE") \
    \
    SETTING_ROW(const char *, isolation, "isolation", .value = "namespaces|landlock", .parse = opt_isolation, \
        .tags = OF_CELL | IN_ALL | IN_DOCTOR, .key = "isolation", .form = &as_text, .variable = "KERN_ISOLATION", \
        .help = "landlock is weaker, and needs no user namespace ($KERN_ISOLATION, or namespaces)") \
    SETTING_ROW(const char *, workspace, "workspace", .value = "DIR", .parse = opt_text, .tags = OF_CELL | IN_SANDBOX, \
        .key = "workspace", .form = &as_text, .variable = "KERN_MCP_WORKSPACE", \
        .help = "use DIR as /workspace, and keep it (a private one)") \
    SETTING_ROW(int64_t, concurrency, "concurrency", .value = "N", .parse = opt_tasks, .tags = OF_CELL | IN_CELL, \
        .usual = "1", .key = "concurrency", .form = &as_count_cap, \
        .help = "run N requests at once, or with none, as many as come") \
    SETTING_ROW(int64_t, max_output, "max-output", .value = "SIZE", .parse = opt_size, .tags = OF_CELL | IN_CELL, \
        .usual = "64M", .key = "max_output_bytes", .form = &as_count, \
        .usual_in_mcp = "2", /* its text is made ahead of this cut, and nobody reads the output events */ \
        .help = "pass on the head and tail of a longer stream") \
    SETTING_ROW(bool, no_track_files, "no-track-files", .parse = opt_flag, .tags = OF_CELL | IN_SANDBOX, \
        .key = "track_files", .form = &as_opposite_switch, \
        .help = "do not look for changed files") \
    SETTING_ROW(bool, workspace_per_call, "workspace-per-call", .parse = opt_flag, .tags = OF_CELL | IN_CELL, \
        .help = "give each request private directories of its own") \
    SETTING_ROW(int64_t, idle_exit, "idle-exit", .value = "DURATION", .parse = opt_deadline, .tags = OF_CELL | IN_CELL, \
        .help = "exit after this long with no request") \
    SETTING_ROW(bool, no_warm, "no-warm", .parse = opt_flag, .tags = OF_CELL | IN_SANDBOX, \
        .key = "warm", .form = &as_opposite_switch, \
        .help = "start a new interpreter for each Python cell, and fork none") \
    SETTING_ROW(int64_t, prewarm, "prewarm", .value = "N", .parse = opt_prewarm, .tags = OF_CELL | IN_SANDBOX, \
        .key = "prewarm", .form = &as_count, .variable = "KERN_MCP_PREWARM", .usual_in_mcp = "1", \
        .help = "keep N boxes waiting with Python in them; each is used once") \
    SETTING_ROW(struct strv, preload, "preload", .value = "MODULE", .parse = opt_module, .tags = OF_CELL | IN_SANDBOX, \
        .key = "preload", .form = &as_list, \
        .help = "import MODULE ahead of every Python cell") \
    SETTING_ROW(bool, no_entrypoint, "no-entrypoint", .parse = opt_flag, .tags = OF_CELL | IN_SANDBOX, \
        .help = "do without the variables that the image's Entrypoint sets") \
    SETTING_ROW(bool, kernel, "kernel", .parse = opt_flag, .tags = OF_CELL | IN_SANDBOX, \
        .key = "kernel", .form = &as_switch, .variable = "KERN_MCP_KERNEL", \
        .help = "run all Python cells in one interpreter, so variables last") \
    SETTING_ROW(int64_t, interrupt_grace, "interrupt-grace", .value = "DURATION", .parse = opt_deadline, \
        .tags = OF_CELL | IN_SANDBOX, .usual = "1s", .key = "interrupt_grace_s", .form = &as_seconds, \
        .help = "replace a kernel whose interrupted cell has not stopped after this long") \
    SETTING_ROW(bool, persist, "persist", .parse = opt_flag, .tags = OF_CELL | IN_SANDBOX, \
        .key = "persist", .form = &as_switch, .variable = "KERN_MCP_PERSIST", \
        .help = "run all requests in one box, so processes and /tmp last") \
    SETTING_ROW(const char *, name, "name", .value = "NAME", .parse = opt_name, .tags = OF_CELL | IN_ALL, \
        .key = "name", .form = &as_text, \
        .help = "what kern ps and kern stop call it; a sandbox then outlives its caller") \
    SETTING_ROW(int64_t, persist_ttl, "persist-ttl", .value = "DURATION", .parse = opt_deadline, \
        .tags = OF_CELL | IN_SANDBOX, .usual = "1h", .key = "persist_ttl_s", .form = &as_seconds, \
        .help = "end a named sandbox after this long with no client") \
    \
    SETTING_ROW(int64_t, timeout, "timeout", .value = "DURATION", .parse = opt_deadline, .tags = OF_VERDICT | IN_ALL | IN_ENTER, \
        .usual = "30s", .key = "timeout_s", .form = &as_seconds, .variable = "KERN_MCP_TIMEOUT", \
        .usual_in_mcp = "50s", /* clients wait 60 s */ \
        .help = "end the run after this long: 3, 0.5, 90s, 2h") \
    SETTING_ROW(int64_t, cpu_timeout, "cpu-timeout", .value = "DURATION", .parse = opt_cpu_time, .tags = OF_VERDICT | IN_ALL | IN_ENTER, \
        .key = "cpu_timeout_s", .form = &as_seconds_cap, \
        .help = "end the run when it has used this much CPU time, or none") \
    SETTING_ROW(const char *, verdict_path, "verdict", .value = "FILE", .parse = opt_text, .tags = OF_VERDICT | IN_RUN | IN_ENTER, \
        .help = "write the verdict, one line of JSON, to FILE") \
    SETTING_ROW(int, verdict_fd, "verdict-fd", .value = "N", .parse = opt_fd, .tags = OF_VERDICT | IN_RUN | IN_ENTER, \
        .help = "write it to this open fd") \
    SETTING_ROW(bool, outlive_caller, "outlive-caller", .parse = opt_flag, .tags = OF_VERDICT | IN_RUN, \
        .help = "go on when the process that started kern is gone") \
    OTHER_FLAG(image_name, image, "image-name", .value = "NAME", .parse = opt_text, .tags = OF_VERDICT, \
        .help = "what the verdict calls the image") \
    SETTING_ROW(int, control_fd, "control-fd", .value = "N", .parse = opt_fd, .tags = OF_VERDICT, \
        .help = "take each request's deadline from this fd, and give it a verdict") \
    \
    SETTING_ROW(int64_t, memory, "memory", 'm', "SIZE", opt_memory, .tags = OF_CGROUP | IN_ALL, \
        .usual = "512M", .key = "memory_mb", .form = &as_mebibyte_cap, .variable = "KERN_MCP_MEMORY_MB", \
        .usual_in_mcp = "1G", .help = "end the run above SIZE, with no swap: 128M, 2G, none") \
    SETTING_ROW(int64_t, pids, "pids-limit", .value = "N", .parse = opt_tasks, .tags = OF_CGROUP | IN_ALL, \
        .usual = "256", .key = "pids", .form = &as_count_cap, \
        .help = "allow N processes and threads, or none") \
    SETTING_ROW(int64_t, cpus, "cpus", .value = "N", .parse = opt_cores, .tags = OF_CGROUP | IN_ALL, \
        .key = "cpus", .form = &as_core_cap, \
        .help = "allow the time of N cores: 2, 0.5, none") \
    SETTING_ROW(int64_t, disk, "disk", .value = "SIZE", .parse = opt_disk, .tags = OF_CGROUP | IN_ALL, \
        .usual = "4G", .key = "disk_mb", .form = &as_mebibyte_cap, \
        .help = "end the run when its volumes grow by SIZE, or none") \
    SETTING_ROW(bool, require_limits, "require-limits", .parse = opt_flag, .tags = OF_CGROUP | IN_ALL, \
        .key = "require_limits", .form = &as_switch, \
        .help = "refuse to start unless the kernel enforces memory and PIDs") \
    \
    SETTING_ROW(const char *, image_dir, "image", .value = "DIR", .parse = opt_text, .tags = OF_BOX, \
        .help = "the root and settings of an image, as kern-unpack prints it") \
    SETTING_ROW(const char *, root_dir, "root", .value = "DIR", .parse = opt_text, .tags = OF_NS, \
        .help = "a plain directory as the root") \
    SETTING_ROW(bool, write_through, "write-through", .parse = opt_flag, .tags = OF_BOX, \
        .help = "let the box change that directory itself") \
    SETTING_ROW(const char *, project, "project", .value = "DIR", .parse = opt_text, .tags = OF_BOX | IN_ALL, \
        .key = "project", .form = &as_text, .variable = "KERN_MCP_PROJECT", \
        .help = "work in DIR, at its own path, with its git and its venv") \
    SETTING_ROW(bool, draft, "draft", .parse = opt_flag, .tags = OF_NS | IN_ALL, \
        .key = "draft", .form = &as_switch, .variable = "KERN_MCP_DRAFT", \
        .help = "keep changes to it in a draft, until kern draft applies them") \
    SETTING_ROW(struct volumes, volumes, "volume", 'v', "SRC:DST[:ro|draft]", opt_volume, .tags = OF_BOX | IN_ALL, \
        .key = "mounts", .form = &as_mounts, \
        .help = "mount a host file or directory") \
    OTHER_FLAG(mount, volumes, "mount", .value = "source=SRC,target=DST[,readonly]", .parse = opt_mount, \
        .tags = OF_BOX | IN_ALL, .key = "mounts", \
        .help = "the same, for a path with a colon") \
    OTHER_FLAG(tmpfs, volumes, "tmpfs", .value = "DST[:size=SIZE]", .parse = opt_tmpfs, .tags = OF_NS | IN_ALL, \
        .key = "tmpfs", .form = &as_tmpfs, \
        .help = "mount an empty tmpfs") \
    SETTING_ROW(bool, allow_git_writes, "allow-git-writes", .parse = opt_flag, .tags = OF_BOX | IN_ALL, \
        .key = "allow_git_writes", .form = &as_switch, \
        .help = "let the repositories and hooks in writable volumes be changed") \
    SETTING_ROW(bool, writable, "writable", .parse = opt_flag, .tags = OF_NS | IN_ALL, \
        .key = "writable", .form = &as_switch, \
        .help = "let the root be written; the changes go with the box") \
    SETTING_ROW(bool, host_network, "network", .value = "none|host", .parse = opt_network, .tags = OF_BOX | IN_ALL, \
        .key = "network", .form = &as_switch, \
        .help = "host shares the host's network, its loopback included (none)") \
    OTHER_FLAG(net, host_network, "net", .value = "none|host", .parse = opt_network, .tags = OF_BOX | IN_ALL, \
        .key = "network", .help = "the same as --network") \
    SETTING_ROW(struct strv, publish, "publish", 'p', "[[ADDRESS:]HOST_PORT:]PORT", opt_port, .tags = OF_NS | IN_ALL, \
        .help = "let the host's loopback, or ADDRESS, reach a TCP port of the box") \
    SETTING_ROW(const char *, user, "user", 'u', "USER[:GROUP]", opt_user, .tags = OF_NS | IN_ALL, \
        .key = "user", .form = &as_text_or_number, \
        .help = "what the caller's id is called in the box (the image's, or 0)") \
    SETTING_ROW(const char *, workdir, "workdir", 'w', "DIR", opt_box_path, .tags = OF_BOX | IN_ALL | IN_ENTER, \
        .help = "start in DIR, which is made if it is missing (the image's)") \
    SETTING_ROW(const char *, hostname, "hostname", .value = "NAME", .parse = opt_hostname, .tags = OF_NS | IN_ALL, \
        .usual = "kern", .help = "the box's name") \
    SETTING_ROW(bool, tty, "tty", 't', .parse = opt_flag, .tags = OF_BOX | IN_RUN | IN_ENTER, \
        .help = "give the program a new terminal") \
    SETTING_ROW(struct env_options, env, "env", 'e', "NAME[=VALUE]", opt_env, .tags = OF_BOX | OF_EXEC | IN_ALL | IN_ENTER, \
        .key = "env", .form = &as_variables, \
        .help = "set a variable; NAME alone passes on the caller's value") \
    OTHER_FLAG(env_file, env, "env-file", .value = "FILE", .parse = opt_env_file, .tags = OF_BOX | OF_EXEC | IN_ALL | IN_ENTER, \
        .help = "set the variables that FILE lists, one to a line") \
    SETTING_ROW(bool, no_pyc_cache, "no-pyc-cache", .parse = opt_flag, .tags = OF_BOX | IN_ALL, \
        .key = "pyc_cache", .form = &as_opposite_switch, \
        .help = "neither build nor use the image's Python bytecode") \
    \
    SETTING_ROW(struct strv, egress, "egress-allow", .value = "HOST[:PORT]", .parse = opt_hosts, .tags = OF_EGRESS | IN_ALL, \
        .key = "egress_allow", .form = &as_list, .variable = "KERN_MCP_EGRESS", \
        .help = "let HTTP and HTTPS reach HOST and its subdomains, or *, by a proxy") \
    SETTING_ROW(bool, egress_private, "egress-private", .parse = opt_flag, .tags = OF_EGRESS, \
        .help = "let those hosts have private addresses, but no loopback or link-local ones") \
    SETTING_ROW(bool, allow_setid, "allow-setid", .parse = opt_flag, .tags = OF_SECCOMP | IN_ALL, \
        .help = "let setuid and setgid bits be set, also in volumes") \
    \
    SETTING_ROW(enum pull_policy, pull, "pull", .value = "missing|always|never", .parse = opt_pull_policy, \
        .tags = OF_PULL | IN_ALL, .help = "when to go to the image's source (missing)") \
    SETTING_ROW(const char *, platform, "platform", .value = "OS/ARCH", .parse = opt_text, .tags = OF_PULL | IN_ALL, \
        .help = "pick this platform (this machine's)") \
    SETTING_ROW(bool, quiet, "quiet", 'q', .parse = opt_flag, .tags = OF_PULL | IN_ALL, \
        .help = "show no progress") \
    \
    SETTING_ROW(const char *, setup, "setup", .value = "COMMAND", .parse = opt_one_command, .tags = OF_SETUP | IN_ALL, \
        .key = "setup", .form = &as_text, .variable = "KERN_MCP_SETUP", \
        .help = "run this shell command once, with network; keep the result") \
    SETTING_ROW(struct strv, setup_files, "setup-file", .value = "PATH", .parse = opt_list, .tags = OF_SETUP | IN_ALL, \
        .key = "setup_files", .form = &as_list, \
        .help = "a file or directory that it may read") \
    SETTING_ROW(struct strv, setup_env, "setup-env", .value = "NAME", .parse = opt_list, \
        .tags = OF_SETUP | IN_ALL, .key = "setup_env", .form = &as_list, .variable = "KERN_MCP_SETUP_ENV", \
        .help = "pass it the caller's NAME, a credential, which is stored nowhere") \
    SETTING_ROW(bool, setup_host_network, "setup-network", .value = "proxy|host", .parse = opt_setup_network, \
        .tags = OF_SETUP | IN_ALL, .help = "host gives it the host's network, its loopback included (proxy)") \
    SETTING_ROW(struct strv, setup_egress, "setup-egress", .value = "HOST[:PORT]", .parse = opt_hosts, \
        .tags = OF_SETUP | IN_ALL, .help = "let it reach only these hosts") \
    SETTING_ROW(int64_t, setup_timeout, "setup-timeout", .value = "DURATION", .parse = opt_deadline, \
        .tags = OF_SETUP | IN_ALL, .usual = "30m", .help = "its deadline") \
    SETTING_ROW(int64_t, setup_disk, "setup-disk", .value = "SIZE", .parse = opt_disk, \
        .tags = OF_SETUP | IN_ALL, .usual = "32G", .help = "how much it may add to the image, or none") \
    OTHER_FLAG(setup_isolation, isolation, "isolation", .value = "namespaces|landlock", .parse = opt_isolation, \
        .tags = OF_SETUP, .help = "what confines it, and the runs that are to use the result")
/* clang-format on */
