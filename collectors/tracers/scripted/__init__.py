"""The BCC, bpftrace and DTrace tracers, whose scripts print running totals."""
