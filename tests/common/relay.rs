//! A loopback proxy that does to connections what networks and load balancers do.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;

/// How long the server's end of a frozen connection outlives the client's. It is longer than a
/// store lets a stalled transaction hold its locks, so the close is not what frees them.
const SERVER_END_LINGERS: Duration = Duration::from_secs(10);

/// How many reads from a server can wait out the delay at once, on one connection.
const DELAYED_READS: usize = 256;

/// What becomes of new connections.
#[derive(Clone, PartialEq)]
enum Route {
    To(String),
    Frozen,
    Closed,
    Refused,
}

/// What ends the forwarding of open connections.
#[derive(Clone, Copy)]
enum Fault {
    Freeze,
    Cut,
}

type CutsReply = dyn Fn(&[u8], &[u8]) -> bool + Send + Sync;

struct State {
    route: watch::Sender<Route>,
    /// Every connection that is being forwarded subscribes to this. A fault replaces it.
    fault: Mutex<watch::Sender<Option<Fault>>>,
    frozen: AtomicUsize,
    delay: Mutex<Duration>,
    cuts_reply: Box<CutsReply>,
}

/// It runs on a thread of its own. Its connections end when it is dropped.
pub struct Relay {
    state: Arc<State>,
    /// Bound but never listening: it keeps the port from others while connections are refused.
    reservation: TcpSocket,
    runtime: Option<Runtime>,
}

impl Relay {
    /// Forwards to `upstream`, which is a host and a port.
    pub fn to(upstream: &str) -> Self {
        Self::cutting(upstream, |_, _| false)
    }

    /// Also hangs up in place of each reply for which `cuts_reply` is true. That is given what the
    /// client has sent since the previous reply, and then the reply.
    pub fn cutting(
        upstream: &str,
        cuts_reply: impl Fn(&[u8], &[u8]) -> bool + Send + Sync + 'static,
    ) -> Self {
        let state = Arc::new(State {
            route: watch::Sender::new(Route::To(upstream.to_owned())),
            fault: Mutex::default(),
            frozen: AtomicUsize::new(0),
            delay: Mutex::default(),
            cuts_reply: Box::new(cuts_reply),
        });
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let reservation = bind((Ipv4Addr::LOCALHOST, 0).into());
        let listener = {
            let _runtime = runtime.enter();
            listen(reservation.local_addr().unwrap())
        };
        runtime.spawn(accept(listener, Arc::clone(&state)));
        Self { state, reservation, runtime: Some(runtime) }
    }

    pub fn port(&self) -> u16 {
        self.reservation.local_addr().unwrap().port()
    }

    /// From now on every reply arrives this much later, as over a link with that round trip.
    pub fn delay_replies(&self, delay: Duration) {
        *self.state.delay.lock().unwrap() = delay;
    }

    /// Open connections stay as they are.
    pub fn forward_new_to(&self, upstream: &str) {
        self.state.route.send_replace(Route::To(upstream.to_owned()));
    }

    /// New connections are accepted, and never answered.
    pub fn freeze_new(&self) {
        self.state.route.send_replace(Route::Frozen);
    }

    /// New connections are accepted, and closed at once.
    pub fn close_new(&self) {
        self.state.route.send_replace(Route::Closed);
    }

    /// Nothing listens on the port.
    pub fn refuse_new(&self) {
        self.state.route.send_replace(Route::Refused);
    }

    /// Every open connection falls silent for good. Neither end learns of the other's close.
    pub fn freeze_open(&self) {
        self.inject(Fault::Freeze);
    }

    /// Closes every connection that is being forwarded.
    pub fn cut_open(&self) {
        self.inject(Fault::Cut);
    }

    /// How many connections are being forwarded.
    pub fn forwarded(&self) -> usize {
        self.state.fault.lock().unwrap().receiver_count()
    }

    /// How many frozen connections their clients have not closed.
    pub fn frozen(&self) -> usize {
        self.state.frozen.load(SeqCst)
    }

    fn inject(&self, fault: Fault) {
        std::mem::take(&mut *self.state.fault.lock().unwrap()).send_replace(Some(fault));
    }
}

impl Drop for Relay {
    /// A runtime's own drop would panic in async code.
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

fn bind(address: SocketAddr) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    // Linux alone lets the listener share the reservation's port without this.
    #[cfg(all(unix, not(target_os = "linux")))]
    socket.set_reuseport(true).unwrap();
    socket.bind(address).unwrap();
    socket
}

fn listen(address: SocketAddr) -> TcpListener {
    bind(address).listen(1024).unwrap()
}

async fn accept(mut listener: TcpListener, state: Arc<State>) {
    let (address, mut route) = (listener.local_addr().unwrap(), state.route.subscribe());
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => Some(accepted.unwrap().0),
            _ = route.wait_for(|route| *route == Route::Refused) => None,
        };
        if let Some(client) = accepted {
            tokio::spawn(serve(client, Arc::clone(&state)));
        } else {
            drop(listener);
            _ = route.wait_for(|route| *route != Route::Refused).await;
            listener = listen(address);
        }
    }
}

async fn serve(mut client: TcpStream, state: Arc<State>) -> io::Result<()> {
    // Subscribed before the route is read, so that a change of route followed by a fault misses
    // no connection.
    let mut faults = state.fault.lock().unwrap().subscribe();
    let route = state.route.borrow().clone();
    let mut server = None;
    match route {
        Route::Closed | Route::Refused => return Ok(()),
        Route::Frozen => {}
        Route::To(upstream) => {
            let server = server.insert(TcpStream::connect(upstream).await?);
            tokio::select! {
                biased;
                _ = faults.changed() => {}
                ended = forward(&mut client, server, &state) => return ended,
            }
            if let Some(Fault::Cut) = *faults.borrow() {
                return Ok(());
            }
        }
    }
    drop(faults);
    state.frozen.fetch_add(1, SeqCst);
    _ = io::copy(&mut client, &mut io::sink()).await;
    state.frozen.fetch_sub(1, SeqCst);
    tokio::time::sleep(SERVER_END_LINGERS).await;
    Ok(())
}

async fn forward(client: &mut TcpStream, server: &mut TcpStream, state: &State) -> io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut from_client, mut to_client) = client.split();
    let (mut from_server, mut to_server) = server.split();
    let asked = Mutex::new(Vec::new());
    let requests = async {
        let mut buffer = vec![0; 1 << 16];
        loop {
            let length = from_client.read(&mut buffer).await?;
            if length == 0 {
                return Ok(());
            }
            asked.lock().unwrap().extend(&buffer[..length]);
            to_server.write_all(&buffer[..length]).await?;
        }
    };
    // Reading goes on while earlier bytes wait, so that a reply in many pieces is delayed only once.
    let (delayed, mut arriving) = mpsc::channel(DELAYED_READS);
    let receive = async {
        let (delayed, mut buffer) = (delayed, vec![0; 1 << 16]);
        loop {
            let length = from_server.read(&mut buffer).await?;
            let request = std::mem::take(&mut *asked.lock().unwrap());
            if length == 0 || (state.cuts_reply)(&request, &buffer[..length]) {
                return io::Result::Ok(());
            }
            let due = Instant::now() + *state.delay.lock().unwrap();
            if delayed.send((due, buffer[..length].to_vec())).await.is_err() {
                return Ok(());
            }
        }
    };
    let deliver = async move {
        while let Some((due, bytes)) = arriving.recv().await {
            // The timer would round even a deadline that has passed up to its next tick.
            if due > Instant::now() {
                tokio::time::sleep_until(due).await;
            }
            to_client.write_all(&bytes).await?;
        }
        Ok(())
    };
    let replies = async {
        let (received, delivered) = tokio::join!(receive, deliver);
        received.and(delivered)
    };
    tokio::select! {
        ended = replies => ended,
        ended = requests => ended,
    }
}
