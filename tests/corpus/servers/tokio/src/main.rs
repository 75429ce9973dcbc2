//! A line server on Tokio with two workers: tokio-server MODE HOST:PORT MS

use std::time::{Duration, Instant};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// Computes for each request.
    Healthy,
    /// Blocks a worker for each request that says `slow`.
    Sleep,
    /// Gives that sleep to the blocking pool.
    SpawnBlocking,
    /// Blocks a worker for each request.
    ShortSleeps,
}

fn compute(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {}
}

async fn serve(peer: TcpStream, mode: Mode, time: Duration) -> std::io::Result<()> {
    peer.set_nodelay(true)?;
    let mut lines = BufReader::new(peer).lines();
    while let Some(line) = lines.next_line().await? {
        let sleep = move || std::thread::sleep(time);
        match mode {
            Mode::Healthy => compute(time),
            Mode::Sleep if line == "slow" => sleep(),
            Mode::SpawnBlocking if line == "slow" => tokio::task::spawn_blocking(sleep).await?,
            Mode::ShortSleeps => sleep(),
            _ => {}
        }
        lines.get_mut().write_all(b"ok\n").await?;
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let mode = match arguments[1].as_str() {
        "healthy" => Mode::Healthy,
        "sleep" => Mode::Sleep,
        "spawn-blocking" => Mode::SpawnBlocking,
        "short-sleeps" => Mode::ShortSleeps,
        other => return Err(format!("no such mode: {other}").into()),
    };
    let ms: f64 = arguments[3].parse()?;
    let time = Duration::from_secs_f64(ms / 1000.0);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()?;
    runtime.block_on(async {
        let listener = TcpListener::bind(&arguments[2]).await?;
        loop {
            let (peer, _) = listener.accept().await?;
            tokio::spawn(serve(peer, mode, time));
        }
    })
}
