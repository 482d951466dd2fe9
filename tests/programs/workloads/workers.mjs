import { execFileSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import os from "node:os";
import { Worker, isMainThread, workerData } from "node:worker_threads";

if (isMainThread) {
  const total = new Int32Array(new SharedArrayBuffer(4));
  const workers = Array.from({ length: 8 }, () => new Worker(new URL(import.meta.url), { workerData: total }));
  await Promise.all(workers.map((worker) => once(worker, "exit")));
  console.log("workers", total[0]);

  const server = http.createServer((request, response) => response.end(request.url)).listen(0, "127.0.0.1");
  await once(server, "listening");
  console.log("fetch", await (await fetch(`http://127.0.0.1:${server.address().port}/path`)).text());
  server.close();
  server.closeAllConnections();

  const watcher = fs.watch(".");
  const change = once(watcher, "change");
  await fs.promises.writeFile("watched", "text");
  console.log("watch", (await change)[1]);
  watcher.close();
  await fs.promises.copyFile("watched", "copied");
  console.log("child", execFileSync("cat", ["copied"], { encoding: "utf8" }));
  console.log("os", os.cpus().length, Object.keys(os.networkInterfaces()), os.userInfo().username !== "");
} else {
  for (let i = 0; i < 100000; i++) Atomics.add(workerData, 0, 1);
}
