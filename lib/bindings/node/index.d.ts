/// <reference types="node" />
/// <reference lib="esnext.disposable" />

export type Language = "python" | "bash" | "sh" | "node" | "typescript" | "py" | "shell" | "javascript" | "js" | "ts";

export type FaultType =
    "timeout" | "oom" | "escape_blocked" | "killed" | "disk_full" | "exec_failed" | "startup_failed";

/** Gets output as it arrives. A piece may end within a character. What it throws is only a warning. */
export type OutputCallback = (data: Buffer) => unknown;

/** Text goes as UTF-8. A stream or other async iterable is read piece by piece, and destroyed when the call ends. */
export type Input = string | Uint8Array | AsyncIterable<string | Uint8Array>;

/** Runs in the caller when the code calls it. Its arguments and result are JSON values. */
export type ToolFunction = (...args: any[]) => unknown;

/** `description` and `signature`, such as `"(sql: string) => object[]"`, are what a model is told of it. */
export type Tool = ToolFunction | { execute: ToolFunction; description?: string; signature?: string };

export interface ToolCall {
    name: string;
    args: unknown[];
    /** What Python passed by name. The tool gets them as one last argument. */
    kwargs: Record<string, unknown>;
    /** Why it threw a `ToolError` in the code. */
    error: string | null;
    durationMs: number;
}

export interface Settings {
    /** `host`, or any image that kern can pull. Default: `$KERN_IMAGE`, else `python:3.12-slim`, or `host` for a project and under Landlock. */
    image: string;
    /** `landlock` is weaker, and works without user namespaces. Default: `$KERN_ISOLATION`, else `namespaces`. */
    isolation: "namespaces" | "landlock";
    /** A shell command that is run once on the image, with network. Its result is kept. */
    setup: string | null;
    /** Host files that `setup` may read. */
    setupFiles: readonly string[] | null;
    /** Names of the caller's variables that `setup` gets, as credentials. */
    setupEnv: readonly string[] | null;
    /** A host directory for `/workspace`, which is made if missing, and kept. Default: a private one. */
    workspace: string | null;
    /** A folder to work in, at its own path, with its git and its venv. Not with `workspace`. */
    project: string | null;
    /** Keep changes to the project or workspace in a draft, until `apply()`. */
    draft: boolean;
    /** Run all calls in one box, so that processes, ports and `/tmp` last. See kern-lasting(7). */
    persist: boolean;
    /** Let the root be written. With `persist` the changes last, and count against `diskMb`. */
    writable: boolean;
    /** Implies `persist`. The sandbox then outlives `close()`, and `Sandbox.connect` finds it. */
    name: string | null;
    /** How long a named sandbox stays with no client. Default 3600. */
    persistTtlS: number;
    /** Default 512. `null` lifts the cap. */
    memoryMb: number | null;
    /** Default: no cap. */
    cpus: number | null;
    /** Processes and threads. Default 256. `null` lifts the cap. */
    pids: number | null;
    /** Growth of the workspace and writable mounts, over all calls. Default 4096. `null` lifts the cap. */
    diskMb: number | null;
    /** For each call. Default 30. It cannot be lifted. */
    timeoutS: number;
    /** The CPU time of each call, over all its processes. Default `null`: no limit. */
    cpuTimeoutS: number | null;
    /** How long a kernel's interrupted cell has to stop, before the kernel is replaced. Default 1. */
    interruptGraceS: number;
    /** How many calls may run at once. Default `null`: no bound but the cores. */
    concurrency: number | null;
    /** Share the host's whole network, its loopback included. */
    network: boolean;
    /** The only hosts that code may reach, as `HOST[:PORT]`. Not with `network`. */
    egressAllow: readonly string[] | null;
    /** Targets in the box, by host path. */
    mounts: Readonly<Record<string, string | readonly [target: string, mode: "ro" | "rw" | "draft"]>> | null;
    /** Paths, or sizes by path. */
    tmpfs: readonly string[] | Readonly<Record<string, string | number>> | null;
    /** Let the code change the repositories and hooks in writable folders. */
    allowGitWrites: boolean;
    /** Nothing is inherited from the host. */
    env: Readonly<Record<string, string | number | undefined>> | null;
    /** `uid[:gid]`, or a name in the image. */
    user: string | number | null;
    /** For each stream; head and tail are kept. Default 64 MiB. */
    maxOutputBytes: number;
    /** Refuse to start unless the kernel enforces the memory and PID caps. */
    requireLimits: boolean;
    /** Use the image's cached Python bytecode. Default true. */
    pycCache: boolean;
    /** Report changed files. Default true. */
    trackFiles: boolean;
    /** Fork each Python call from a warm interpreter. Default true. */
    warm: boolean;
    /** Boxes to keep waiting with Python in them, each used once. */
    prewarm: number;
    /** Modules to import ahead of every Python cell. */
    preload: readonly string[];
    /** More options of kern-cell(1), as words. */
    args: readonly string[];
    // These four say what kern always does, and no other value is accepted.
    securityProfile: "untrusted" | null;
    capDrop: readonly ["ALL"];
    depsReadonly: true;
    enforceLimits: true;
    /** Functions that the code can call, by name. */
    tools: Readonly<Record<string, Tool>> | null;
    onStdout: OutputCallback | null;
    onStderr: OutputCallback | null;
    /** Gets each line from the pull of the image. Default: stderr, if it is a terminal. */
    onProgress: ((message: string) => unknown) | null;
}

type Optional<T> = { [Name in keyof T]?: T[Name] | undefined };

export interface SandboxOptions extends Optional<Settings> {
    /** Aborts the opening, and every call that runs code. */
    signal?: AbortSignal | null | undefined;
    /** What messages call a setting, for a tool with names of its own: `{memoryMb: "MY_TOOL_MEMORY"}`. */
    names?: { [Name in keyof Settings]?: string } | undefined;
}

export interface KernelOptions {
    /** For each cell. Default: the sandbox's. */
    timeoutS?: number | null | undefined;
    /** Default: the sandbox's. */
    interruptGraceS?: number | null | undefined;
    /** Code that runs as the kernel opens, and again in each interpreter that replaces it. */
    init?: string | null | undefined;
}

/** See kern-text(7). */
export interface TextOptions {
    /** Default: `langchain`. */
    style?: "mcp" | "langchain" | "pi" | "process" | "status";
    max_chars?: number;
    images?: boolean;
}

/** The callbacks and time limits take the place of the sandbox's. */
export interface CellOptions extends Pick<KernelOptions, "timeoutS">, Pick<SandboxOptions, "onStdout" | "onStderr"> {
    cpuTimeoutS?: number | null | undefined;
    /** Stops the code. Once it has stopped, the call rejects with the signal's reason. */
    signal?: AbortSignal | null | undefined;
    /** Ask for the result's `text` and `images`. */
    text?: boolean | TextOptions | undefined;
}

interface ProgramOptions {
    /** The directory to start in, absolute or from the usual one. */
    cwd?: string | null | undefined;
    /** More variables, for this call. */
    env?: Settings["env"] | undefined;
}

export interface StartOptions extends ProgramOptions, Pick<CellOptions, "onStdout" | "onStderr" | "signal" | "text"> {
    /** Default: none, so the process may run until the sandbox ends. */
    timeoutS?: number | null | undefined;
    /** Give it a terminal, of 80 by 24 or of that size. All its output is then stdout. */
    pty?: boolean | readonly [cols: number, rows: number] | undefined;
}

export interface RunOptions extends CellOptions, ProgramOptions {
    /** What the program reads on fd 0. */
    stdin?: Input | null | undefined;
}

export interface RunCodeOptions extends RunOptions, Pick<SandboxOptions, "tools"> {
    /** Default: `python`. */
    language?: Language | undefined;
}

export interface FileOptions {
    /** Stops the call, which rejects with the signal's reason. A file is still written whole or not at all. */
    signal?: AbortSignal | null | undefined;
}

export interface SandboxFault {
    type: FaultType;
    message: string;
    /** The setting that it concerns, such as `memoryMb`. */
    setting: string | null;
}

export interface FileInfo {
    /** From the workspace's root. */
    path: string;
    size: number;
    change: "created" | "modified";
}

export interface FileEntry {
    /** From the workspace's root, or absolute if it lies outside. */
    path: string;
    name: string;
    type: "file" | "dir" | "symlink" | "other";
    size: number;
    /** The permission bits. */
    mode: number;
    /** In seconds since 1970. */
    mtime: number;
    /** The text of a symlink. */
    target: string | null;
}

/** A named sandbox that is running. */
export interface SandboxInfo {
    name: string;
    image: string;
    ageS: number;
    processes: number;
    memoryBytes: number;
    /** The host's `ADDRESS:PORT` for each published port. */
    ports: Record<number, string>;
}

export interface DraftChange extends Omit<FileInfo, "change"> {
    change: FileInfo["change"] | "deleted";
    /** Why `apply()` takes it only by name. */
    withheld: string | null;
}

/** An uncaught exception, on the code's own word. */
export interface ExecutionError {
    name: string;
    value: string;
    traceback: string;
}

/** One rich value: a `display()`, the last expression, or a figure. */
export class Result {
    constructor(data?: Record<string, string>);
    /** By MIME type. Images are in base64. */
    data: Record<string, string>;
    get text(): string | null;
    get html(): string | null;
    get markdown(): string | null;
    get svg(): string | null;
    /** JSON text, not parsed. */
    get json(): string | null;
    get png(): Buffer | null;
    get jpeg(): Buffer | null;
    formats(): string[];
}

export class ExecutionResult {
    constructor(fields?: Partial<ExecutionResult>);
    stdout: string;
    stderr: string;
    /** As the code wrote it. */
    get stdoutBytes(): Buffer;
    get stderrBytes(): Buffer;
    exitCode: number;
    durationMs: number;
    /** `null` unless the sandbox stopped the code, or could not start it. */
    fault: SandboxFault | null;
    /** What the call created or modified in the workspace. */
    files: FileInfo[];
    /** The files that it removed from there. */
    deleted: string[];
    /** Whether output or results were cut. */
    truncated: boolean;
    results: Result[];
    error: ExecutionError | null;
    /** Whether a kernel's variables, or a lasting box's processes, have gone since the last result. */
    stateLost: boolean;
    image: string | null;
    isolation: "namespaces" | "landlock" | null;
    peakMemoryBytes: number | null;
    cpuMs: number | null;
    /** What really held each cap: `cgroup2`, `cgroup1`, `rlimit`, `watchdog` or `none`. */
    limits: Record<string, string>;
    /** What else the sandbox did that could explain a failure. */
    notes: string[];
    /** The hosts that `egressAllow` refused. */
    egressDenied: string[];
    /** Whether the code's interpreter was forked from a warm one. */
    started: "forked" | "cold";
    /** Whether the cell ran to its last line, on the code's own word. `null` for a program or a shell script. */
    completed: boolean | null;
    toolCalls: ToolCall[];
    /** The outcome for a model to read, if the call had the option `text`. */
    text: string | null;
    /** The images that go with `text`, in base64. */
    images: { mime: string; data: string }[];
    /** The `id` of its job, in a batch. */
    id: unknown;
    /** The files that its job's `collect` named, by those paths. */
    collected: Record<string, Buffer>;
    /** Exit code 0 and no fault. */
    get success(): boolean;
}

/** A bad argument, no binary, a failed set-up, or a refused or missing file. A fault is returned, not thrown. */
export class SandboxError extends Error {
    /** The setting that it concerns, such as `memoryMb`, or a flag from `args`. */
    setting: string | null;
    /** For a file error, the system's positive number, such as 2. */
    errno: number | null;
    /** Its name, such as `ENOENT`. */
    code: string | null;
}

/** A mount or workspace that would expose the host. */
export class MountRefused extends SandboxError {}

/** Each setting is an attribute. While the sandbox is open, `workspace` is its directory on the host. */
export interface Sandbox extends Readonly<Settings> {}

/** One workspace, and a fresh box on it for each call, or with `persist` one box for all. Calls may overlap. */
export class Sandbox implements AsyncDisposable {
    /** Throws on bad options. Nothing is made or fetched until `open()`. */
    constructor(options?: SandboxOptions);
    /** Opens a named sandbox that is running, with the settings that it has. */
    static connect(name: string): Promise<Sandbox>;
    static list(): Promise<SandboxInfo[]>;
    /** Tells a model what the sandbox is like. */
    readonly description: string;
    /** Fetches and sets up the image. Idempotent. */
    open(): Promise<this>;
    /** Ends kernels and running calls, which reject, and removes a private workspace. A named sandbox runs on. Idempotent. */
    close(): Promise<void>;
    /** As `close()`, but ends a named sandbox too. */
    destroy(): Promise<void>;
    [Symbol.asyncDispose](): Promise<void>;
    runCode(code: string, options?: RunCodeOptions): Promise<ExecutionResult>;
    /** Runs a program, with no shell. */
    run(argv: readonly string[], options?: RunOptions): Promise<ExecutionResult>;
    /** Starts a program in the background. Needs `persist`. */
    start(argv: readonly string[], options?: StartOptions): Promise<Process>;
    /** Publishes a TCP port of the box on the host's loopback, and gives `127.0.0.1:N`. Needs `persist`. */
    getHost(port: number): Promise<string>;
    /** Makes the parent directories. If a stream fails, nothing is written. */
    writeFile(path: string, data: Input, options?: FileOptions): Promise<void>;
    /** Rejects if the file is larger than `maxBytes`. */
    readFile(path: string, options?: FileOptions & { maxBytes?: number | null | undefined }): Promise<Buffer>;
    /** A file of any size, piece by piece. Read the stream to its end, or destroy it. */
    readStream(path: string, options?: FileOptions): Promise<import("node:stream").Readable>;
    /** Regular files, recursively. */
    listFiles(subdir?: string): Promise<FileInfo[]>;
    /** Follows a last symlink. */
    stat(path: string, options?: FileOptions): Promise<FileEntry>;
    /** One directory, sorted by name. No entry is followed. */
    listDir(path?: string, options?: FileOptions): Promise<FileEntry[]>;
    /** The absolute path in the box, with every symlink resolved. It need not exist. Needs `persist`. */
    realpath(path: string, options?: FileOptions): Promise<string>;
    /** Makes its parents too. One that exists is no error. */
    makeDir(path: string, options?: FileOptions): Promise<void>;
    /** Removes a file, a symlink or a whole tree. */
    remove(path: string, options?: FileOptions): Promise<void>;
    /** Writes the workspace as a `.tar.gz` on the host. */
    snapshot(dest: string): void;
    /** Overwrites what collides, and leaves other files. */
    restore(src: string): void;
    /** As `snapshot`, while the event loop runs on. */
    snapshotAsync(dest: string): Promise<void>;
    /** As `restore`, while the event loop runs on. */
    restoreAsync(src: string): Promise<void>;
    /** What the draft changes in the real folder. */
    changes(): Promise<DraftChange[]>;
    /** The same, as a patch that `git apply` takes. */
    diff(): Promise<string>;
    /** Writes the draft, or those paths of it, to the real folder. Rejects if that has changed there too. */
    apply(paths?: string | readonly string[] | null): Promise<void>;
    /** Drops the draft's changes, so that the code sees the real folder again. */
    discard(): Promise<void>;
    /** A Python interpreter on this workspace, already open. */
    kernel(options?: KernelOptions): Promise<Kernel>;
}

/** Variables last from cell to cell. Cells run in the order of the calls. */
export class Kernel implements AsyncDisposable {
    private constructor();
    /** Tells a model what the kernel is like. */
    readonly description: string;
    /** A kernel is open from the start, so this only rejects if it has been closed. */
    open(): Promise<this>;
    close(): Promise<void>;
    [Symbol.asyncDispose](): Promise<void>;
    runCode(code: string, options?: CellOptions & Pick<SandboxOptions, "tools">): Promise<ExecutionResult>;
    /** As the sandbox's, but needs no `persist`. It takes its turn among the cells. */
    getHost(port: number): Promise<string>;
}

/** A program in the background. It keeps the event loop alive only while one of its calls is awaited. */
export class Process {
    private constructor();
    /** In the box. `null` if it got no process, and `wait()` then has the fault. */
    get pid(): number | null;
    /** Resolves once its stdin has taken it all. Writes keep their order. */
    write(data: Input): Promise<void>;
    /** Follows the writes so far. A terminal is sent Ctrl-D. */
    closeStdin(): Promise<void>;
    resize(cols: number, rows: number): Promise<void>;
    /** Holds its output back, so that it soon waits as on a full pipe. Its end is held back too, unless it gets SIGKILL. */
    pauseOutput(): void;
    resumeOutput(): void;
    /** Default: 9, which also kills all that it has started. */
    kill(signal?: number | NodeJS.Signals): Promise<void>;
    /** The exit code, or `null` while it runs. */
    poll(): number | null;
    /** Rejects if the process ends first, or after `timeoutS`, which is 30 by default. */
    waitForPort(port: number, timeoutS?: number): Promise<void>;
    /** Rejects after `timeoutS`, and the process then runs on. May be repeated. */
    wait(timeoutS?: number | null): Promise<ExecutionResult>;
}

/** Runs `code` in a fresh box, with a workspace of its own. */
export function runCode(
    code: string,
    options?: Omit<SandboxOptions, "persist" | "name" | "persistTtlS"> &
        Pick<RunCodeOptions, "language" | "cwd" | "stdin" | "text">,
): Promise<ExecutionResult>;

export interface JobOptions<Id = unknown> extends Pick<RunOptions, "stdin" | "env" | "timeoutS" | "cpuTimeoutS"> {
    /** Any value, which comes back as the result's `id`. */
    id?: Id;
    /** What its workspace starts with, by path. */
    files?: Readonly<Record<string, Input>> | null | undefined;
    /** Files of its workspace to return as `collected`, with at most 64 MiB together. */
    collect?: readonly string[] | null | undefined;
    memoryMb?: number | null | undefined;
}

/** A string is Python. */
export type Job<Id = unknown> =
    | string
    | (JobOptions<Id> & { code: string; language?: Language | undefined; argv?: undefined })
    | (JobOptions<Id> & { argv: readonly string[]; code?: undefined });

export interface BatchOptions extends Omit<SandboxOptions, "persist" | "name" | "persistTtlS" | "workspace" | "project"> {
    /** How many jobs run at once. Default: one for each core. */
    workers?: number | null | undefined;
    /** Count the jobs in one line on stderr, if that is a terminal. */
    progress?: boolean | undefined;
}

/**
 * Runs each job in a fresh box with a private workspace, and yields the results in the jobs' order. A malformed
 * job gets the fault `startup_failed`. Leaving the loop, or an abort, ends the jobs that have started.
 */
export function runMany<Id = unknown>(
    jobs: Iterable<Job<Id>> | AsyncIterable<Job<Id>>,
    options?: BatchOptions,
): AsyncGenerator<ExecutionResult & { id: Id | null }, void, undefined>;

/** Opens a sandbox for `fn`, and closes it however `fn` ends. */
export function withSandbox<T>(fn: (sandbox: Sandbox) => T): Promise<Awaited<T>>;
export function withSandbox<T>(options: SandboxOptions, fn: (sandbox: Sandbox) => T): Promise<Awaited<T>>;

export const version: string;

export {};
