import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;

/** Answers each read with a short HTTP reply. */
public class NioServer {
    static final byte[] REPLY = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok".getBytes();

    public static void main(String[] arguments) throws IOException {
        Selector selector = Selector.open();
        ServerSocketChannel listener = ServerSocketChannel.open();
        listener.bind(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])), 1024);
        listener.configureBlocking(false).register(selector, SelectionKey.OP_ACCEPT);
        ByteBuffer request = ByteBuffer.allocate(4096);
        while (true) {
            selector.select();
            for (SelectionKey key : selector.selectedKeys()) {
                if (key.isAcceptable()) {
                    listener.accept().configureBlocking(false).register(selector, SelectionKey.OP_READ);
                } else {
                    answer((SocketChannel) key.channel(), request);
                }
            }
            selector.selectedKeys().clear();
        }
    }

    static void answer(SocketChannel client, ByteBuffer request) throws IOException {
        try {
            if (client.read(request.clear()) > 0) {
                client.write(ByteBuffer.wrap(REPLY));
                return;
            }
        } catch (IOException reset) {
            // Closed below, like any other that has ended.
        }
        client.close();
    }
}
