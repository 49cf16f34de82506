//! Listens, serves, and stops cleanly on a signal.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio::sync::oneshot;

/// Without a limit, one client that never ends its request would keep the process alive.
const GRACE: Duration = Duration::from_secs(5);

pub async fn run(address: SocketAddr, router: Router) -> io::Result<()> {
    // Before the address is printed: whoever reads it may signal at once.
    let signal = stop_signal()?;
    let listener = TcpListener::bind(address).await.map_err(|error| {
        io::Error::new(error.kind(), format!("cannot listen on {address}: {error}"))
    })?;
    say(&format!("listening on http://{}", listener.local_addr()?));

    let listener = listener.tap_io(|stream| {
        // Only latency depends on it.
        let _ = stream.set_nodelay(true);
    });
    let (stop, stopping) = oneshot::channel::<()>();
    let serve = axum::serve(listener, router).with_graceful_shutdown(async {
        let _ = stopping.await;
    });
    let give_up = async {
        signal.await;
        drop(stop);
        tokio::time::sleep(GRACE).await;
    };
    tokio::select! {
        served = serve => served?,
        () = give_up => say(&format!("dropping the requests still open after {GRACE:?}")),
    }
    Ok(())
}

/// Unlike `println!`, it survives a closed pipe.
pub fn say(line: &str) {
    let _ = writeln!(io::stdout(), "{line}");
}

#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(windows)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}
