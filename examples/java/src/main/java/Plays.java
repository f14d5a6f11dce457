import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import java.time.Instant;
import java.util.concurrent.TimeUnit;
import rap.v1.GetRequest;
import rap.v1.GetResponse;
import rap.v1.Key;
import rap.v1.LookupServiceGrpc;
import rap.v1.Row;
import rap.v1.Timestamp;

/**
 * Prints the time and track of each of a user's plays, newest first.
 *
 * <pre>mvn -q compile exec:java -Dexec.args='127.0.0.1:7070 USER'</pre>
 */
public final class Plays {
  private static void printPlays(ManagedChannel channel, String user) {
    var client = LookupServiceGrpc.newBlockingStub(channel).withDeadlineAfter(30, TimeUnit.SECONDS);
    GetRequest.Builder request =
        GetRequest.newBuilder()
            .setDataset("plays")
            .setKey(Key.newBuilder().setText(user))
            .addColumns("ts")
            .addColumns("track_uri")
            .setDescending(true);
    do {
      GetResponse page = client.get(request.build());
      for (Row row : page.getRowsList()) {
        Timestamp ts = row.getValues(0).getTimestamp();
        String track = row.getValues(1).getText();
        System.out.println(Instant.ofEpochSecond(ts.getSeconds(), ts.getNanos()) + " " + track);
      }
      request.setCursor(page.getNextCursor());
    } while (!request.getCursor().isEmpty());
  }

  public static void main(String[] args) throws InterruptedException {
    if (args.length != 2) {
      throw new IllegalArgumentException("usage: Plays ADDRESS USER");
    }
    ManagedChannel channel =
        Grpc.newChannelBuilder(args[0], InsecureChannelCredentials.create()).build();
    try {
      printPlays(channel, args[1]);
    } finally {
      channel.shutdownNow().awaitTermination(5, TimeUnit.SECONDS);
    }
  }
}
