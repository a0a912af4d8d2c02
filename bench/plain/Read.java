import java.io.RandomAccessFile;

class Read {
    public static void main(String[] args) throws Exception {
        try (var file = new RandomAccessFile(args[0], "r")) {
            file.seek(Long.parseLong(args[1]));
            var data = new byte[(int) (file.length() - file.getFilePointer())];
            file.readFully(data);
            System.out.println(data.length + " bytes");
        }
    }
}
