import java.io.FileInputStream;
import java.io.IOException;
import java.util.ArrayList;
import java.util.stream.IntStream;

/** With an argument, it first takes every descriptor. */
public class Hostile {
    public static void main(String[] arguments) {
        var taken = new ArrayList<FileInputStream>();
        try {
            while (arguments.length > 0) taken.add(new FileInputStream("/dev/null"));
        } catch (IOException error) {
            System.out.println("out of descriptors");
        }
        System.out.println(IntStream.range(0, 2_000_000).map(n -> n % 7).sum());
        System.out.println("survived");
    }
}
