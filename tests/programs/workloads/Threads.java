import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.SecureRandom;
import java.util.stream.LongStream;
import javax.net.ssl.SSLContext;

public class Threads {
    public static void main(String[] arguments) throws Exception {
        System.out.println(LongStream.range(0, 10_000_000).parallel().sum());

        try (var server = new ServerSocket(0, 1, InetAddress.getByName("localhost"));
             var client = new Socket("localhost", server.getLocalPort())) {
            client.getOutputStream().write(42);
            System.out.println(server.accept().getInputStream().read());
        }

        Path file = Files.writeString(Files.createTempFile("mapped", null), "text");
        try (var channel = FileChannel.open(file)) {
            System.out.println(channel.map(FileChannel.MapMode.READ_ONLY, 0, 4).get(0));
        }
        System.out.println(Files.getFileStore(file).getUsableSpace() > 0);
        System.out.println(new String(new ProcessBuilder("cat", file.toString()).start().getInputStream().readAllBytes()));
        System.out.println(SSLContext.getDefault().getProtocol() + new SecureRandom().generateSeed(8).length);

        // Far more garbage than the box has memory: the collector must run before the cap is reached.
        var recent = new byte[64][];
        for (int i = 0; i < 200_000; i++)
            recent[i % recent.length] = new byte[20_000];
        System.out.println(recent[0].length);
    }
}
