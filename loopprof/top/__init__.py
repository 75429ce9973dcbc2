"""The live view: `loopprof top`."""
