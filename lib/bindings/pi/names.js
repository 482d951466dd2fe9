// File names as text, spelled as in kern-files(1). find and grep read names in the box, where kern-files is not.
import { isUtf8 } from "node:buffer";

const HEX = "(?:0[1-9a-f]|1[0-9a-f]|5c|7f|[89a-f][0-9a-f])";
const ESCAPE = new RegExp(String.raw`\\x(${HEX})`, "g");
const CHARACTER = String.raw`[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}`;
const NOT_PLAIN = new RegExp(String.raw`${CHARACTER}|[\x80-\xff]|\\(?=x${HEX})`, "g");

/** @param {Buffer} bytes */
export function spell(bytes) {
    const spelled = bytes.toString("latin1").replace(NOT_PLAIN, (found) => {
        const own = Buffer.from(found, "latin1");
        return own.length > 1 && isUtf8(own) ? found : own.toString("hex").replace(/../g, "\\x$&");
    });
    return Buffer.from(spelled, "latin1").toString();
}

/** @param {string} text */
export function unspell(text) {
    const bytes = Buffer.from(text).toString("latin1");
    return Buffer.from(
        bytes.replace(ESCAPE, (_, hex) => String.fromCharCode(parseInt(hex, 16))),
        "latin1",
    );
}

/**
 * For the shell's printf %b, since an argument can only be text.
 * @param {string} text
 */
export function forPrintf(text) {
    return unspell(text)
        .toString("latin1")
        .replace(/[\\\x80-\xff]/g, (byte) => `\\0${byte.charCodeAt(0).toString(8)}`);
}
