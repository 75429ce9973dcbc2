import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetSocketAddress;
import java.net.StandardSocketOptions;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.LockSupport;

/**
 * A line server on NIO: Server MODE[,MODE] ADDRESS MS. It has one selector, or with `pool` a boss
 * that deals connections to two workers, as Netty does.
 */
public class Server {
    static List<String> modes;
    static long lengthNs;
    static final Object cache = new Object();
    static final ExecutorService executor = Executors.newCachedThreadPool();

    static void sleep() {
        long endNs = System.nanoTime() + lengthNs;
        while (System.nanoTime() < endNs) LockSupport.parkNanos(endNs - System.nanoTime());
    }

    static void compute() {
        for (long endNs = System.nanoTime() + lengthNs; System.nanoTime() < endNs; ) {}
    }

    /** Reads the cache just after another thread has locked it for a slow refresh. */
    static void readLockedCache() {
        Semaphore locked = new Semaphore(0);
        executor.execute(() -> {
            synchronized (cache) {
                locked.release();
                sleep();
            }
        });
        locked.acquireUninterruptibly();
        synchronized (cache) {
            cache.hashCode();
        }
    }

    static void reply(SocketChannel peer) {
        try {
            peer.write(ByteBuffer.wrap("ok\n".getBytes()));
        } catch (IOException gone) {
            // The next read closes it.
        }
    }

    static void answer(SocketChannel peer, boolean isSlow) {
        if (modes.contains("healthy")) compute();
        if (modes.contains("short-sleeps")) sleep();
        if (isSlow && modes.contains("sleep")) sleep();
        if (isSlow && modes.contains("lock")) readLockedCache();
        if (isSlow && modes.contains("offload")) {
            // This reply is read on one thread and sent on another.
            executor.execute(() -> {
                readLockedCache();
                reply(peer);
            });
        } else {
            reply(peer);
        }
    }

    static class Loop extends Thread {
        final Selector selector = Selector.open();
        final Queue<SocketChannel> arrivals = new ConcurrentLinkedQueue<>();
        final ByteBuffer request = ByteBuffer.allocate(256);
        List<Loop> workers = List.of(this);
        int accepted;

        Loop(String name) throws IOException {
            super(name);
        }

        void accept(ServerSocketChannel listener) throws IOException {
            SocketChannel peer = listener.accept();
            if (peer == null) return;
            peer.setOption(StandardSocketOptions.TCP_NODELAY, true).configureBlocking(false);
            Loop worker = workers.get(accepted++ % workers.size());
            worker.arrivals.add(peer);
            if (worker != this) worker.selector.wakeup();
        }

        void read(SocketChannel peer) throws IOException {
            int size;
            try {
                size = peer.read(request.clear());
            } catch (IOException reset) {
                size = -1;
            }
            if (size < 0) peer.close();
            if (size > 0) answer(peer, request.get(0) == 's');
        }

        @Override
        public void run() {
            try {
                while (true) {
                    selector.select();
                    for (SelectionKey key : selector.selectedKeys()) {
                        if (key.isAcceptable()) accept((ServerSocketChannel) key.channel());
                        else read((SocketChannel) key.channel());
                    }
                    selector.selectedKeys().clear();
                    while (!arrivals.isEmpty()) arrivals.poll().register(selector, SelectionKey.OP_READ);
                }
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }
    }

    public static void main(String[] arguments) throws IOException {
        modes = List.of(arguments[0].split(","));
        lengthNs = (long) (Double.parseDouble(arguments[2]) * 1e6);
        int colon = arguments[1].lastIndexOf(':');
        int port = Integer.parseInt(arguments[1].substring(colon + 1));
        Loop boss = new Loop("boss");
        if (modes.contains("pool")) {
            boss.workers = List.of(new Loop("worker-1"), new Loop("worker-2"));
            boss.workers.forEach(Loop::start);
        }
        ServerSocketChannel.open()
                .bind(new InetSocketAddress(arguments[1].substring(0, colon), port), 1024)
                .configureBlocking(false)
                .register(boss.selector, SelectionKey.OP_ACCEPT);
        boss.start();
    }
}
