// /block computes for 300 ms, /work for 3 ms. /utilization gives Node's own figure since /mark.
const http = require("http");
const { eventLoopUtilization } = require("perf_hooks").performance;

function compute(ms) {
  for (const end = performance.now() + ms; performance.now() < end; );
}

let mark = eventLoopUtilization();
http
  .createServer((request, response) => {
    if (request.url === "/block") compute(300);
    if (request.url === "/work") compute(3);
    if (request.url === "/mark") mark = eventLoopUtilization();
    response.end(request.url === "/utilization" ? JSON.stringify(eventLoopUtilization(mark)) : "ok");
  })
  .listen(Number(process.argv[2]), "127.0.0.1");
