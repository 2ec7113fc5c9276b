/** Each scene burns CPU in a known chain of methods. Usage: Scenes SCENE... */
public class Scenes {
    interface Shape { long area(long x); }
    static class Square implements Shape { public long area(long x) { return x * x + 1; } }
    static class Circle implements Shape { public long area(long x) { return 3 * x + 2; } }
    static class Line implements Shape { public long area(long x) { return x ^ 5; } }

    static final java.lang.management.ThreadMXBean CLOCK =
        java.lang.management.ManagementFactory.getThreadMXBean();
    static volatile Object kept;

    static long after(double seconds) { return CLOCK.getCurrentThreadCpuTime() + (long) (seconds * 1e9); }
    static boolean before(long end) { return CLOCK.getCurrentThreadCpuTime() < end; }

    static long leaf(long x) {
        return x / (x % 1000 + 1001) + x * 31; // the hot line
    }

    static long middle(long x) {
        for (int i = 0; i < 1000; i++) x = leaf(x + i); // calls leaf
        return x;
    }

    static void inlining(double seconds) {
        long x = 1;
        for (long end = after(seconds); before(end); )
            for (int i = 0; i < 50; i++) x = middle(x);
        kept = x;
    }

    /** Calls that cannot be inlined, of methods that are mostly prologue and epilogue. */
    static long dispatch(Shape[] shapes, long x) {
        for (int i = 0; i < 3000; i++) x = shapes[i % 3].area(x);
        return x;
    }

    static void tinyCalls() {
        Shape[] shapes = {new Square(), new Circle(), new Line()};
        long x = 1;
        for (long end = after(0.5); before(end); )
            for (int i = 0; i < 20; i++) x = dispatch(shapes, x);
        kept = x;
    }

    static void collecting() {
        Object[] live = new Object[300_000];
        for (int i = 0; i < live.length; i++) live[i] = new int[2];
        kept = live;
        for (int i = 0; i < 6; i++) System.gc();
    }

    public static void main(String[] scenes) throws Exception {
        for (String scene : scenes) {
            switch (scene) {
                case "inlining": inlining(0.5); break;
                case "tinyCalls": tinyCalls(); break;
                case "collecting": collecting(); break;
                case "killed":
                    new ProcessBuilder("sh", "-c", "kill -KILL $PPID").start().waitFor();
                    break;
                case "serving":
                    inlining(0.3);
                    System.out.println("ready");
                    inlining(60);
                    break;
                default: System.out.println(scene); System.exit(3);
            }
        }
    }
}
