// find and grep. pi's run fd and rg on the host; these need only the image's find, xargs and grep. The box lists the
// tree, the names are sifted here, and the box searches what is left.
import { homedir } from "node:os";
import path from "node:path";
import {
    DEFAULT_MAX_BYTES,
    createFindToolDefinition,
    createGrepToolDefinition,
    formatSize,
    truncateHead,
    truncateLine,
} from "@earendil-works/pi-coding-agent";
import { WORKSPACE, isWithin } from "./box.js";
import { inBox } from "./files.js";
import { globTest, ignoreTest } from "./glob.js";
import { spell, unspell } from "./names.js";

/** @import {Box} from "./box.js" */
/** @import {BoxFor} from "./files.js" */
/** @typedef {{names: string[], type: string}} Entry `type` is d for a directory, f for a regular file, or o */

// A directory that cannot be read is no reason to fail.
const WALK = `
[ -e "$1" ] || fail "Path not found: $1"
[ -d "$1" ] || { printf 'f.\\0'; exit; }
command -v find >/dev/null || fail "This tool needs find, which the image lacks"
cd "$1" || exit
find . -xdev \\( -name .git -o -name node_modules \\) -prune -o -type d -exec printf 'd%s\\0' {} + \\
    -o -type f -exec printf 'f%s\\0' {} + -o -exec printf 'o%s\\0' {} + 2>/dev/null
exit 0`;

const IGNORE_FILE_MAX = 1024 * 1024;

// Of what grep has, Perl's syntax is the nearest to rg's. The first search is only to hear of a bad pattern.
const GREP = `
cd "$1" || exit
lines=$2 syntax=$3 pattern=$4 extended=$5
shift 5
[ "$syntax" = -F ] || echo | grep -qP '^' 2>/dev/null || syntax=-E pattern=$extended
echo | grep -q "$syntax" "$@" -e "$pattern"
[ $? -le 1 ] || exit
xargs -0 grep -nHIs "$syntax" "$@" -e "$pattern" -- 2>/dev/null | head -n "$lines" | cut -b 1-8192`;

/** @type {Record<string, string>} */
const OUTSIDE_BRACKETS = { "\\d": "[0-9]", "\\D": "[^0-9]", "\\t": "\t", "(?:": "(" };
/** @type {Record<string, string>} */
const INSIDE_BRACKETS = { "\\d": "0-9", "\\w": "[:alnum:]_", "\\s": "[:space:]", "\\t": "\t" };

/**
 * For a grep without Perl's syntax, where the commonest of it would silently match nothing.
 * @param {string} pattern
 */
function asExtended(pattern) {
    return pattern.replace(/\\.|\(\?:|\[(?:\\.|[^\]\\])*\]/g, (token) =>
        token[0] === "["
            ? token.replace(/\\./g, (escape) => INSIDE_BRACKETS[escape] ?? escape)
            : (OUTSIDE_BRACKETS[token] ?? token),
    );
}

/**
 * The tests of the .gitignore files that bear on a search, by directory.
 * @param {Box} box
 * @param {string} root
 * @param {Entry[]} entries
 * @param {AbortSignal | undefined} signal
 */
async function readIgnoreFiles(box, root, entries, signal) {
    const directories = entries
        .filter(({ names }) => names.at(-1) === ".gitignore")
        .map(({ names }) => path.join(root, ...names, ".."));
    for (let above = path.dirname(root); isWithin(above, box.workspace); above = path.dirname(above))
        directories.push(above);
    const { sandbox } = await box.ready(signal);
    /** @param {string} directory */
    const read = (directory) => sandbox.readFile(`${directory}/.gitignore`, { maxBytes: IGNORE_FILE_MAX });
    const texts = await Promise.all(directories.map((directory) => read(directory).then(String, () => "")));
    return new Map(directories.map((directory, index) => [directory, ignoreTest(texts[index])]));
}

/**
 * What lies below `root` and is not ignored, in order. Null if `root` is no directory.
 * @param {Box} box
 * @param {string} root
 * @param {AbortSignal | undefined} signal
 */
async function walk(box, root, signal) {
    const listed = spell(await box.script(WALK, [root], { signal })).split("\0");
    if (listed[0] === "f.") return null;
    // Results are lines, so a name with a newline cannot be one.
    const entries = listed
        .filter((line) => line.startsWith("./", 1) && !line.includes("\n"))
        .map((line) => ({ type: line[0], file: line.slice(3) }))
        .sort((a, b) => (a.file < b.file ? -1 : 1))
        .map(({ type, file }) => ({ type, names: file.split("/") }));
    const tests = await readIgnoreFiles(box, root, entries, signal);
    const above = root.split("/").filter(Boolean);

    /** @param {Entry} entry */
    function isIgnored({ names, type }) {
        const all = [...above, ...names];
        for (let depth = all.length - 1; depth >= 0; depth--) {
            const ignored = tests.get(`/${all.slice(0, depth).join("/")}`)?.(all.slice(depth), type === "d");
            if (ignored !== undefined) return ignored;
        }
        return false;
    }

    const entered = new Set([""]);
    return entries.filter((entry) => {
        const kept = entered.has(entry.names.slice(0, -1).join("/")) && !isIgnored(entry);
        if (kept && entry.type === "d") entered.add(entry.names.join("/"));
        return kept;
    });
}

/** @param {BoxFor} boxFor */
export function findTool(boxFor) {
    return inBox(createFindToolDefinition, boxFor, (box, signal) => ({
        exists: () => true,
        async glob(pattern, directory, { limit }) {
            const root = box.locate(directory);
            const entries = await walk(box, root, signal);
            if (!entries) throw new Error(`Not a directory: ${root}`);
            const absolute = pattern.startsWith("/");
            const above = absolute ? root.split("/").filter(Boolean) : [];
            const test = globTest(absolute ? box.locate(pattern) : pattern || "*");
            // As in fd, a pattern with no capital letter matches either case.
            const folds = pattern === pattern.toLowerCase();
            return entries
                .filter(({ names }) =>
                    test([...above, ...names].map((name) => (folds ? name.toLowerCase() : name))),
                )
                .slice(0, limit)
                .map(({ names, type }) => names.join("/") + (type === "d" ? "/" : ""));
        },
    }));
}

/**
 * Splits "FILE:12:text", or "FILE-12-text" for context. Only the list of files tells where a name ends.
 * @param {string} line its bytes, as Latin-1
 * @param {Set<string>} files
 */
function parseGrepLine(line, files) {
    for (const { index, 1: mark, 2: number } of line.matchAll(/([:-])(\d+)(?=\1)/g)) {
        const file = spell(Buffer.from(line.slice(0, index), "latin1"));
        if (!files.has(file)) continue;
        const text = Buffer.from(line.slice(index + number.length + 2), "latin1").toString();
        return { file, mark, number: Number(number), text };
    }
    return null;
}

/**
 * In the form of pi's own grep, which its renderer expects.
 * @param {string} output
 * @param {Set<string>} files
 * @param {number} limit
 * @param {number} context
 */
function grepResult(output, files, limit, context) {
    /** @type {import("@earendil-works/pi-coding-agent").GrepToolDetails} */
    const details = {};
    const shown = [];
    let matches = 0;
    let last = { file: "", number: 0 };
    for (const line of output.split("\n").flatMap((each) => parseGrepLine(each, files) ?? [])) {
        const isMatch = line.mark === ":";
        if (matches === limit && isMatch) details.matchLimitReached = limit;
        if (matches === limit && (line.file !== last.file || line.number > last.number + context)) continue;
        const mark = matches < limit ? line.mark : "-";
        if (mark === ":") [matches, last] = [matches + 1, line];
        const { text, wasTruncated } = truncateLine(line.text.replace(/\r$/, ""));
        if (wasTruncated) details.linesTruncated = true;
        shown.push(`${line.file.slice(2)}${mark}${line.number}${mark} ${text}`);
    }
    const truncation = truncateHead(shown.join("\n") || "No matches found", {
        maxLines: Number.MAX_SAFE_INTEGER,
    });
    if (truncation.truncated) details.truncation = truncation;
    const notices = [
        details.matchLimitReached && `${limit} matches limit reached. Raise limit, or narrow the search`,
        details.truncation && `${formatSize(DEFAULT_MAX_BYTES)} limit reached`,
        details.linesTruncated && "Long lines are cut; read shows them whole",
    ].filter(Boolean);
    const text = truncation.content + (notices.length ? `\n\n[${notices.join(". ")}]` : "");
    return {
        content: [{ type: /** @type {const} */ ("text"), text }],
        details: notices.length ? details : undefined,
    };
}

/**
 * pi's runs the host's rg whatever operations it is given, so only its schema and renderers are kept.
 * @param {BoxFor} boxFor
 * @returns {ReturnType<typeof createGrepToolDefinition>}
 */
export function grepTool(boxFor) {
    return {
        ...createGrepToolDefinition(WORKSPACE),
        async execute(_id, params, signal, _onUpdate, ctx) {
            const box = boxFor(ctx);
            const where = (params.path ?? "").replace(/^@/, "").replace(/^~(?=\/|$)/, homedir);
            const target = box.locate(path.resolve(box.workspace, where));
            const entries = await walk(box, target, signal);
            const excludes = params.glob?.startsWith("!") ?? false;
            const test = globTest(params.glob?.slice(Number(excludes)) || "*");
            /** @param {string[]} names */
            const wanted = (names) =>
                excludes ? !names.some((_, end) => test(names.slice(0, end + 1))) : test(names);
            const files = entries
                ?.filter(({ names, type }) => type === "f" && wanted(names))
                .map(({ names }) => `./${names.join("/")}`) ?? [`./${path.basename(target)}`];

            // No more lines than this fit in the result.
            const clamp = (/** @type {number} */ count) => Math.min(Math.floor(count), DEFAULT_MAX_BYTES / 5);
            const limit = clamp(Math.max(1, params.limit ?? 100));
            const context = clamp(Math.max(0, params.context ?? 0));
            const args = [
                entries ? target : path.dirname(target),
                `${Math.min((limit + 1) * (2 * context + 2), 2 * clamp(Infinity))}`,
                params.literal ? "-F" : "-P",
                params.pattern,
                asExtended(params.pattern),
                ...(params.ignoreCase ? ["-i"] : []),
                ...(context ? ["-C", `${context}`] : []),
            ];
            const stdin = unspell(files.map((file) => `${file}\0`).join(""));
            const output = stdin.length ? (await box.script(GREP, args, { stdin, signal })).toString("latin1") : "";
            return grepResult(output, new Set(files), limit, context);
        },
    };
}
